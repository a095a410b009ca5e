"""Train on one set of cores whose tumour is known patch by patch, test on the other, and the reverse.

Each set is given as the --out of `raygleason embed`, and a folder with labels.csv and truth.csv. The latter has a row
for each square of tissue: slide_id, x, y, size, pattern (0 is benign) and hospital.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.metrics import cohen_kappa_score, roc_auc_score

import raygleason
from benchmarks.seeds import ABLATIONS, InProcess, parser
from raygleason.config.loading import load_config
from raygleason.pipeline.cross_validate import cross_validate
from raygleason.pipeline.inputs import inspect_features
from raygleason.runs.folder import RunFolder

SMALL_SHARE = 0.2


def figures(slides: pd.DataFrame, patches: pd.DataFrame) -> dict[str, float]:
    """A grade "follows extent" by its rank correlation with the true tumour share, within each true cancer grade."""
    groups, p = slides["label"].astype(int), slides[[f"p_{group}" for group in range(6)]].to_numpy()
    p_cancer, expected = 1 - p[:, 0], p @ np.arange(6)
    slides = slides.assign(expected=expected, given_cancer=expected / p_cancer, called=slides["predicted"].astype(int))
    small, cancers = (slides["share"] <= SMALL_SHARE) | (groups == 0), slides[groups > 0]

    def follows_extent(column: str) -> float:
        return np.nanmean([spearmanr(rows[column], rows["share"])[0] for _, rows in cancers.groupby("label")])

    has_map = "p_tumour" in patches
    return {
        "cancer AUC": roc_auc_score(groups > 0, p_cancer),
        "small tumours": roc_auc_score(groups[small] > 0, p_cancer[small]),
        "extent, given cancer": follows_extent("given_cancer"),
        "extent, 0 to 5": follows_extent("expected"),
        "map AUC": roc_auc_score(patches["pattern"] > 0, patches["p_tumour"]) if has_map else np.nan,
        "share error": (slides["tumour_share"] - slides["share"]).abs().mean() if has_map else np.nan,
        "kappa": cohen_kappa_score(groups, slides["called"], weights="quadratic", labels=range(6)),
    }


def tested(arguments: argparse.Namespace, name: str, seed: int, train: list[Path], test: list[Path]) -> list[dict]:
    config = load_config(None, [*arguments.set, f"seed={seed}", "task=isup", "cv.baselines=false", "cv.bootstrap=100"])
    config, root = load_config(config, ABLATIONS.get(name)), arguments.work / f"{train[0].name}-{name}-{seed}"
    features, folder = inspect_features(train[0], train[1] / "labels.csv", config), RunFolder.at(root / "run")
    with folder.open_for_writing("training"):
        cross_validate(features, [(folder, config)], InProcess(None, config.cluster))
    result = raygleason.predict(test[0], folder.model.root.uri, root / test[0].name, test[1] / "labels.csv")

    truth, patches = pd.read_csv(test[1] / "truth.csv"), result.evidence()
    # Each patch takes the truth of the square under its centre.
    side = truth["size"][0]
    corners = {axis: ((patches[axis] + patches["size"] / 2) // side * side).astype(int) for axis in "xy"}
    patches = patches.assign(**corners).merge(truth, on=["slide_id", "x", "y"])
    cores = truth.groupby("slide_id").agg(
        share=("pattern", lambda each: (each > 0).mean()), hospitals=("hospital", set)
    )
    slides = result.predictions.join(cores, on="slide_id")
    parts = {"pooled": slides, arguments.hospital: slides[slides["hospitals"] == {arguments.hospital}]}
    return [
        {"model": name, "cores": key} | figures(part, patches[patches["slide_id"].isin(part["slide_id"])])
        for key, part in parts.items()
    ]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("first", nargs=2, type=Path, metavar="FIRST")
    options.add_argument("second", nargs=2, type=Path, metavar="SECOND")
    options.add_argument("--hospital", default="karolinska", help="also score the cores made of its tissue alone")
    arguments = options.parse_args()
    sets = arguments.first, arguments.second
    for name in ("default", *arguments.ablate):
        runs = (tested(arguments, name, seed, *pair) for seed in range(arguments.seeds) for pair in (sets, sets[::-1]))
        table = pd.DataFrame([row for rows in runs for row in rows])
        print(table.groupby(["model", "cores"], sort=False).mean().round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
