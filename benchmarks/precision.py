"""Whether a model that was trained at one precision gives the same grades at another.

Each COHORT is a folder that holds `slides` and `labels.csv`. A model from each grades each other one.
"""

import argparse
from dataclasses import replace
from itertools import permutations, product
from pathlib import Path

import raygleason
from raygleason.config.loading import load_config
from raygleason.features.embeddings import read_embeddings
from raygleason.reporting.exports import trident_hdf5

PRECISIONS = ("auto", "int8")


def features(cohort: Path, precision: str, work: Path) -> Path:
    """As files that name no encoder, since a model refuses another precision's."""
    run, folder = work / f"{cohort.name}-{precision}", work / f"{cohort.name}-{precision}-features"
    raygleason.embed(cohort / "slides", run, cohort / "labels.csv", overrides={"encoder.precision": precision})
    folder.mkdir(exist_ok=True)
    for file in (run / "embeddings").glob("*.parquet"):
        slide_id, bag = file.stem.rpartition("-")[0], replace(read_embeddings(file.read_bytes()), encoder="")
        (folder / f"{slide_id}.h5").write_bytes(trident_hdf5(slide_id, bag, bag.mpp or 1, load_config().tiling))
    return folder


def main(cohorts: list[Path], work: Path) -> None:
    found = {(cohort, each): features(cohort, each, work) for cohort, each in product(cohorts, PRECISIONS)}
    for (first, second), trained in product(permutations(cohorts, 2), PRECISIONS):
        run, settings = work / f"model-{first.name}-{trained}", {"cv.baselines": False, "cv.folds": 3}
        model = raygleason.train(
            found[first, trained], first / "labels.csv", run, task="cancer", overrides=settings
        ).model
        a, b = (
            raygleason.predict(found[second, each], model, f"{run}-{second.name}-{each}", second / "labels.csv")
            for each in PRECISIONS
        )
        same = (a.predictions["predicted_gleason"] == b.predictions["predicted_gleason"]).mean()
        aucs = " and ".join(f"{(each.metrics or {})['auc']:.3f}" for each in (a, b))
        print(
            f"{first.name} at {trained} grades {second.name}: the same score on {same:.1%}, cancer AUC {aucs}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohorts", nargs="+", type=Path, metavar="COHORT")
    parser.add_argument("--work", type=Path, default=Path("benchmark-work/precision"))
    main(**vars(parser.parse_args()))
