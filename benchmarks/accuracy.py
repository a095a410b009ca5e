"""The default recipe on real features: against the baselines, with parts taken out, and on shuffled grades.

python -m benchmarks.accuracy FEATURES LABELS [--task gs7|low-high] [--work DIR] [--set KEY=VALUE]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from raygleason.cluster.session import Session
from raygleason.cohort.tasks import TASKS
from raygleason.config.loading import load_config
from raygleason.evaluation.metrics import interval, point_metrics, resampled_metrics
from raygleason.pipeline.cross_validate import cross_validate
from raygleason.pipeline.inputs import inspect_features
from raygleason.runs.folder import RunFolder
from raygleason.storage.location import Location

SEEDS = range(5)
# These TCGA sites played no part in choosing the recipe.
RESERVED_SITES = ["2A", "J4", "M7", "VP", "XK"]
ABLATIONS: dict[str, dict] = {
    "no edges": {"graph.edges": "none"},
    "no DiffPool": {"model.diffpool": False},
    "no skip path": {"model.skip_weight": 0.0},
    "skip path alone": {"model.skip_weight": 0.999, "train.epochs": 1},
    "own grades only": {"train.all_grades": False},
}


def graded(arguments: argparse.Namespace, session: Session, task: str, seed: int, shuffle: bool) -> pd.DataFrame:
    """Every model's out-of-fold probabilities, on the same folds."""
    config = load_config(None, [*arguments.set, f"seed={seed}", f"task={task}"])
    features = inspect_features(arguments.features, arguments.labels, config)
    if shuffle:
        grades = {record.patient_id: record.grade for record in features.manifest.usable}
        donors = dict(zip(grades, np.random.default_rng(seed).permutation(np.array(list(grades))), strict=True))
        for record in features.manifest.usable:
            record.grade = grades[donors[record.patient_id]]
    variants = {"default": {"cv.baselines": not shuffle}}
    variants |= {} if shuffle else {name: changes | {"cv.baselines": False} for name, changes in ABLATIONS.items()}
    root = Location.of(arguments.work / f"{task}-{seed}-{'shuffled' if shuffle else 'real'}")
    runs = {name: (RunFolder(root / name), load_config(config, changes)) for name, changes in variants.items()}
    cross_validate(features, list(runs.values()), session)

    column = TASKS[task].probability_columns[1]
    table = runs["default"][0].read_table("predictions")
    models = {name: folder.read_table("predictions")[column] for name, (folder, _) in runs.items()}
    baselines = {}
    if not shuffle:
        others = runs["default"][0].read_table("baselines").query("baseline != 'majority'")
        baselines = {name: rows[column].to_numpy() for name, rows in others.groupby("baseline")}
    wide = table[["patient_id", "site"]].assign(label=table["label"] == TASKS[task].classes[1], **models, **baselines)
    return wide.melt(["patient_id", "site", "label"], var_name="model", value_name="p").assign(seed=seed)


def compare(table: pd.DataFrame) -> pd.DataFrame:
    """Mean AUC over the seeds, and the default's lead with an interval that resamples the same patients for all."""
    aucs, resamples = {}, {}
    for key, rows in table.groupby(["model", "seed"], sort=False):
        arrays = rows["label"].to_numpy(int), np.column_stack([1 - rows["p"], rows["p"]])
        aucs[key] = point_metrics(*arrays)["auc"]
        resamples[key] = resampled_metrics(*arrays, pd.factorize(rows["patient_id"])[0], 2000, 0)["auc"]
    result = pd.Series(aucs).groupby(level=0, sort=False).agg(["mean", "std"])
    means = pd.DataFrame(resamples).T.groupby(level=0).mean()
    result["default's lead"] = result["mean"]["default"] - result["mean"]
    result[["low", "high"]] = [interval((means.loc["default"] - means.loc[name]).to_numpy()) for name in result.index]
    return result.round(3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features")
    parser.add_argument("labels")
    parser.add_argument("--work", type=Path, default=Path("benchmark-work/accuracy"))
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--task", choices=["gs7", "low-high"], default="gs7")
    arguments = parser.parse_args()
    with Session(None, load_config(None, arguments.set).cluster) as session:
        for task, shuffle in ((arguments.task, False), (arguments.task, True)):
            table = pd.concat(graded(arguments, session, task, seed, shuffle) for seed in SEEDS)
            parts = {"all sites": table, "reserved sites": table[table["site"].isin(RESERVED_SITES)]}
            for name, part in parts.items():
                if len(part):
                    title = f"{task}{', shuffled' * shuffle}, {name}, {part['patient_id'].nunique()} patients"
                    print(f"\n{title}\n{compare(part)}", flush=True)


if __name__ == "__main__":
    main()
