"""Cross-validation on real features: against the baselines, with parts taken out, or on shuffled grades.

FEATURES is the --out of `raygleason embed`, or a folder of feature files.
"""

import argparse
import contextlib

import numpy as np
import pandas as pd

from benchmarks.seeds import ABLATIONS, InProcess, parser
from raygleason.cohort.tasks import TASKS, task_named
from raygleason.config.loading import load_config
from raygleason.evaluation.estimates import Estimate
from raygleason.pipeline.cross_validate import cross_validate
from raygleason.pipeline.inputs import inspect_features
from raygleason.runs.folder import RunFolder


def graded(arguments: argparse.Namespace, seed: int) -> pd.DataFrame:
    """Every model's out-of-fold probabilities, on the same folds."""
    task, shuffle = TASKS[arguments.task], arguments.shuffle
    config = load_config(None, [*arguments.set, f"seed={seed}", f"task={task.name}", "cv.bootstrap=100"])
    features = inspect_features(arguments.features, arguments.labels, config)
    if shuffle:
        grades = {record.patient_id or record.slide_id: record.grade for record in features.manifest.usable}
        donors = dict(zip(grades, np.random.default_rng(seed).permutation(np.array(list(grades))), strict=True))
        for record in features.manifest.usable:
            record.grade = grades[donors[record.patient_id or record.slide_id]]
    variants = {"default": {"cv.baselines": config.cv.baselines and not shuffle}}
    variants |= {name: ABLATIONS[name] | {"cv.baselines": False} for name in arguments.ablate}
    root = arguments.work / f"{task.name}-{seed}-{'shuffled' if shuffle else 'real'}"
    runs = {name: (RunFolder.at(root / name), load_config(config, changes)) for name, changes in variants.items()}
    with contextlib.ExitStack() as stack:
        opened = [(stack.enter_context(folder.open_for_writing("training")), each) for folder, each in runs.values()]
        cross_validate(features, opened, InProcess(None, config.cluster))

    column, (folder, _) = task.probability_columns[1], runs["default"]
    table = folder.read_table("predictions")
    models = {name: each.read_table("predictions")[column].to_numpy() for name, (each, _) in runs.items()}
    if folder.has_table("baselines"):
        others = folder.read_table("baselines").query("baseline != 'majority'")
        models |= {name: rows[column].to_numpy() for name, rows in others.groupby("baseline")}
    patients = table["patient_id"].fillna(table["slide_id"])
    wide = table[["site"]].assign(patient=patients, label=table["label"] == task.classes[1], **models)
    return wide.melt(["patient", "site", "label"], var_name="model", value_name="p").assign(seed=seed)


def compare(table: pd.DataFrame) -> pd.DataFrame:
    """Mean AUC over the seeds, and the default's lead with an interval that resamples the same patients for all."""
    task = task_named("column:label", ["0", "1"])
    table = table.assign(label=table["label"].astype(int).astype(str), p_0=1 - table["p"], p_1=table["p"])
    table = table.rename(columns={"patient": "patient_id", "seed": "repeat"}).assign(slide_id="")
    found = {name: Estimate.of(rows, task, load_config()) for name, rows in table.groupby("model", sort=False)}
    aucs = pd.DataFrame({name: [each["auc"] for each in estimate.repeats] for name, estimate in found.items()})
    result = aucs.agg(["mean", "std"]).T
    leads = [found["default"].lead(estimate, "auc") or {} for estimate in found.values()]
    result[["default's lead", "low", "high"]] = [[lead["value"], *lead["ci"]] for lead in leads]
    result.loc["default", ["default's lead", "low", "high"]] = np.nan
    return result.round(3)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("features")
    options.add_argument("labels")
    options.add_argument("--task", choices=[name for name in TASKS if len(TASKS[name].classes) == 2], default="gs7")
    options.add_argument("--shuffle", action="store_true", help="shuffle the grades between patients")
    options.add_argument("--sites", nargs="*", default=[], help="also score these sites' slides alone")
    arguments = options.parse_args()
    table = pd.concat(graded(arguments, seed) for seed in range(arguments.seeds))
    for name, part in {
        "all sites": table,
        " ".join(arguments.sites): table[table["site"].isin(arguments.sites)],
    }.items():
        if len(part):
            print(f"\n{arguments.task}, {name}, {part['patient'].nunique()} patients\n{compare(part)}", flush=True)


if __name__ == "__main__":
    main()
