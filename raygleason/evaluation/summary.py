"""From graded slides to the prediction tables and the contents of metrics.json."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from raygleason.cohort.folds import linked_groups
from raygleason.cohort.tasks import Task
from raygleason.config.schema import Config
from raygleason.evaluation.metrics import interval, point_metrics, predicted_classes, resampled_metrics
from raygleason.evaluation.patients import by_patient


def with_grades(
    table: pd.DataFrame, probabilities: np.ndarray, task: Task, columns: Sequence[dict[str, Any]] = ()
) -> pd.DataFrame:
    """`columns` has the model's own further columns for each row, if it has any."""
    table = table.assign(predicted="", **dict(zip(task.probability_columns, probabilities.T, strict=True)))
    if any(columns):  # what the model cannot know is None, which must become a missing number
        table = table.assign(
            **pd.DataFrame(columns, index=table.index).astype({"p_cancer": float, "tumour_share": float})
        )
    return table.assign(predicted=np.array(task.classes)[predicted_labels(table, task)])


def predicted_labels(table: pd.DataFrame, task: Task) -> np.ndarray:
    """The class of the predicted grade group, where there is one and it has a class. Otherwise the median class."""
    median = predicted_classes(table[task.probability_columns].to_numpy())
    if "predicted_isup" not in table:
        return median
    called = table["predicted_isup"].map(task.class_of_group).to_numpy(float)
    return np.where(np.isnan(called), median, called).astype(int)


def outside_task(table: pd.DataFrame, task: Task) -> pd.Series:
    """A flag for each slide that the model grades outside the task's classes, and "" for the others."""
    if "predicted_isup" not in table:
        return pd.Series("", table.index)
    flags = "graded " + table["predicted_gleason"] + f", not {task.scope}"
    return flags.where(~table["predicted_isup"].isin(task.class_of_group), "")


def summarise(scored: pd.DataFrame, baselines: dict[str, np.ndarray], task: Task, config: Config) -> dict[str, Any]:
    """`scored` has a label in every row, and each baseline has a row of probabilities for each of its rows."""
    has_patients = bool(scored["patient_id"].notna().any())
    groups = linked_groups(scored["patient_id"])
    labels, probabilities, predicted = _arrays(scored, task)

    def with_intervals(
        groups: np.ndarray, labels: np.ndarray, probabilities: np.ndarray, predicted: np.ndarray | None = None
    ) -> tuple[dict, dict]:
        resampled = resampled_metrics(labels, probabilities, groups, config.cv.bootstrap, config.seed, predicted)
        intervals = {name: interval(values) for name, values in resampled.items()}
        return point_metrics(labels, probabilities, predicted) | {"ci": intervals}, resampled

    def by(column: str) -> dict[Any, dict[str, Any]]:
        parts = scored.groupby(column)
        return {key: {"n_slides": len(part)} | point_metrics(*_arrays(part, task)) for key, part in parts}

    ours, our_resamples = with_intervals(groups, labels, probabilities, predicted)
    metrics: dict[str, Any] = {
        "task": task.name,
        "classes": list(task.classes),
        "grouping": "patient" if has_patients else "slide",
        "n_slides": len(scored),
        "n_patients": int(groups.max() + 1) if has_patients else None,
        **ours,
        "by_patient": None,
        "by_site": by("site"),
        "folds": [{"fold": int(fold)} | values for fold, values in by("fold").items()],
        "baselines": {},
    }
    if has_patients:
        patients = by_patient(scored, task)
        metrics["by_patient"] = with_intervals(np.arange(len(patients)), *_arrays(patients, task))[0]
    for name, theirs in baselines.items():
        entry, resamples = with_intervals(groups, labels, theirs)
        if ours["auc"] is not None:
            lead = our_resamples["auc"] - resamples["auc"]
            entry["auc_lead"] = {"value": ours["auc"] - entry["auc"], "ci": interval(lead)}
        metrics["baselines"][name] = entry
    return metrics


def _arrays(table: pd.DataFrame, task: Task) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    labels = pd.Categorical(table["label"], task.classes).codes.astype(int)
    return labels, table[task.probability_columns].to_numpy(), predicted_labels(table, task)
