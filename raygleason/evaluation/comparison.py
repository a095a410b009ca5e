"""Two runs' predictions on the slides that both scored."""

from typing import Any

import pandas as pd

from raygleason.cohort.tasks import Task
from raygleason.config.schema import Config, Unit
from raygleason.evaluation.estimates import Estimate, each_repeat
from raygleason.evaluation.patients import rows_by
from raygleason.messages.console import some
from raygleason.messages.errors import InputError


def compare_predictions(
    first: pd.DataFrame, second: pd.DataFrame, task: Task, config: Config, within_folds: list[bool], unit: Unit
) -> dict[str, Any]:
    """Each metric of both, and the first's lead. All share their resamples of patients."""
    ours, theirs = (each_repeat(table)[0].set_index("slide_id") for table in (first, second))
    common = ours.index.intersection(theirs.index)
    if common.empty:
        raise InputError(
            "The two runs scored no slide in common. To compare models, run predict with each on one cohort."
        )
    if len(differing := common[ours["label"][common] != theirs["label"][common]]):
        raise InputError(f"The two runs have different labels for {some(differing)}. Run both with the same table.")
    # Either run's patient ids serve for both.
    patients = ours["patient_id"][common].fillna(theirs["patient_id"][common])
    estimates = []
    for table, within in zip((first, second), within_folds, strict=True):
        rows = table[table["slide_id"].isin(common)].assign(patient_id=lambda each: each["slide_id"].map(patients))
        estimates.append(Estimate.of(rows_by(unit, rows, task), task, config, within))
    a, b = (each.with_intervals() for each in estimates)
    return {
        "task": task.name,
        "classes": list(task.classes),
        "unit": unit,
        "n_slides": len(common),
        "n_patients": int(patients.nunique() + patients.isna().sum()) if patients.notna().any() else None,
        "only_in_first": len(ours) - len(common),
        "only_in_second": len(theirs) - len(common),
        "metrics": {
            name: {
                "first": {"value": a[name], "ci": a["ci"][name]},
                "second": {"value": b[name], "ci": b["ci"][name]},
                "difference": estimates[0].lead(estimates[1], name) or {"value": None, "ci": None},
            }
            for name in estimates[0].values
        },
    }
