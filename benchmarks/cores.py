"""Train on one set of cores whose tumour is known patch by patch, test on the other, and the reverse.

Each set is given as the --out of `raygleason embed`, and a folder with labels.csv and truth.csv. The latter has a row
for each square of tissue: slide_id, x, y, size, pattern (0 is benign) and hospital. For each of --scanners, the folder
EMBEDDED-NAME beside a set's own holds the embeddings of some or all of its cores as that scanner shows them.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.metrics import brier_score_loss, cohen_kappa_score, roc_auc_score

from benchmarks.seeds import ABLATIONS, InProcess, parser
from raygleason.cohort.tasks import TASKS
from raygleason.config.loading import load_config
from raygleason.config.schema import Config
from raygleason.evaluation.predictions import with_grades
from raygleason.models.card import ModelCard
from raygleason.models.kinds import model_class
from raygleason.pipeline.cross_validate import cross_validate
from raygleason.pipeline.flags import shifted_batches, slide_flags
from raygleason.pipeline.inputs import inspect_features
from raygleason.runs.folder import RunFolder
from raygleason.storage.layout import ModelFiles

SMALL_SHARE, AS_MADE, TASK = 0.2, "as made", TASKS["isup"]


def graded(files: ModelFiles, embedded: Path, cores: Path, config: Config) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The slides' grades and flags as `predict` gives them, beside the truth; and each patch's. No picture is drawn."""
    card, features = ModelCard.read(files), inspect_features(embedded, cores / "labels.csv", config)
    kind, records = model_class(card.model.kind), features.manifest.usable
    models = [kind.from_bytes(files.fold(fold).read(), card) for fold in range(card.folds)]
    bags = [features.files[each.slide_id].read(card.max_patches, card.seed)[0] for each in records]
    found = [kind.predict(models, bag, TASK) for bag in bags]
    rows = [(each.slide_id, None, None, TASK.label(each.truth)) for each in records]
    slides = with_grades(pd.DataFrame(rows, columns=["slide_id", "patient_id", "site", "label"]), found, TASK)
    slides["flagged"] = [bool(slide_flags(card, *each)) for each in zip(bags, found, strict=True)]
    slides["flagged"] |= any(shifted_batches(card, slides, found))

    truth = pd.read_csv(cores / "truth.csv")
    side, parts = truth["size"][0], []
    for record, bag, each in zip(records, bags, found, strict=True):
        assert bag.xy is not None
        x, y = ((bag.xy + bag.side / 2) // side * side).astype(int).T  # the square under each patch's centre
        parts.append(pd.DataFrame({"slide_id": record.slide_id, "x": x, "y": y, **each.patches}))
    known = truth.groupby("slide_id").agg(share=("pattern", lambda p: (p > 0).mean()), hospitals=("hospital", set))
    slides = slides.join(known, on="slide_id").assign(called=slides["predicted"].astype(int)).set_index("slide_id")
    return slides, pd.concat(parts).merge(truth, on=["slide_id", "x", "y"])


def calls(slides: pd.DataFrame) -> dict[str, float]:
    is_cancer, shares = slides["label"] > 0, slides.get("tumour_share", np.nan)
    return {
        "cores": len(slides),
        "kappa": cohen_kappa_score(slides["label"], slides["called"], weights="quadratic", labels=range(6)),
        "sensitivity": (slides["called"][is_cancer] > 0).mean(),
        "specificity": (slides["called"][~is_cancer] == 0).mean(),
        "Brier": brier_score_loss(is_cancer, 1 - slides["p_0"]),
        "share error": (shares - slides["share"]).abs().mean(),
        "flagged": slides["flagged"].mean(),
    }


def ranks(slides: pd.DataFrame, patches: pd.DataFrame) -> dict[str, float]:
    """The last is the rank correlation of the expected grade of a cancer with its size, within each true grade."""
    is_cancer, p_cancer = slides["label"] > 0, 1 - slides["p_0"]
    small, patches = slides["share"] <= SMALL_SHARE, patches[patches["slide_id"].isin(slides.index)]
    cancers = slides.assign(grade=slides[TASK.probability_columns] @ np.arange(6) / p_cancer)[is_cancer]
    return {
        "cancer AUC": roc_auc_score(is_cancer, p_cancer),
        "small tumours": roc_auc_score(is_cancer[small], p_cancer[small]),
        "map AUC": roc_auc_score(patches["pattern"] > 0, patches["p_tumour"]) if "p_tumour" in patches else np.nan,
        "grade with size": np.nanmean([spearmanr(g["grade"], g["share"])[0] for _, g in cancers.groupby("label")]),
    }


def changes(slides: pd.DataFrame, before: pd.DataFrame) -> dict[str, float]:
    before = before.loc[slides.index]
    return {
        "same group": (slides["called"] == before["called"]).mean(),
        "cancer changed": ((slides["called"] > 0) != (before["called"] > 0)).mean(),
        "share moved": np.mean(np.abs(slides.get("tumour_share", np.nan) - before.get("tumour_share", np.nan))),
    }


def tested(arguments: argparse.Namespace, name: str, seed: int, train: list[Path], test: list[Path]) -> list[dict]:
    config = load_config(None, [*arguments.set, f"seed={seed}", "task=isup", "cv.baselines=false", "cv.bootstrap=100"])
    config = load_config(config, ABLATIONS.get(name))
    folder = RunFolder.at(arguments.work / f"{train[0].name}-{name}-{seed}")
    with folder.open_for_writing("training"):
        features = inspect_features(train[0], train[1] / "labels.csv", config)
        cross_validate(features, [(folder, config)], InProcess(None, config.cluster))

    as_made, patches = graded(folder.model, test[0], test[1], config)
    scans = {each: graded(folder.model, Path(f"{test[0]}-{each}"), test[1], config)[0] for each in arguments.scanners}
    if scans:
        scans = {"not rescanned": as_made.loc[next(iter(scans.values())).index]} | scans
    rows = []
    for scanner, slides in ({AS_MADE: as_made} | scans).items():
        parts = {"all": slides, arguments.hospital: slides[slides["hospitals"] == {arguments.hospital}]}
        for tissue, part in parts.items():
            more = ranks(part, patches) if scanner == AS_MADE else changes(part, as_made)
            rows.append({"model": name, "tissue": tissue, "scanner": scanner} | calls(part) | more)
    return rows


def main() -> None:
    options = parser(__doc__)
    options.add_argument("first", nargs=2, type=Path, metavar="FIRST")
    options.add_argument("second", nargs=2, type=Path, metavar="SECOND")
    options.add_argument("--hospital", default="karolinska", help="also score the cores made of its tissue alone")
    options.add_argument("--scanners", nargs="*", default=[], metavar="NAME")
    arguments = options.parse_args()
    sets = arguments.first, arguments.second
    for name in ("default", *arguments.ablate):
        runs = (tested(arguments, name, seed, *pair) for seed in range(arguments.seeds) for pair in (sets, sets[::-1]))
        table = pd.DataFrame([row for rows in runs for row in rows])
        means = table.groupby(["model", "tissue", "scanner"], sort=False).mean().round(3)
        print(means.sort_index(level="tissue", sort_remaining=False).to_string(na_rep=""), flush=True)


if __name__ == "__main__":
    main()
