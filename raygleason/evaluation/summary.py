"""From graded slides to the prediction tables and the contents of metrics.json."""

from typing import Any

import numpy as np
import pandas as pd

from raygleason.cohort.folds import linked_groups
from raygleason.cohort.tasks import Task
from raygleason.config.schema import Config
from raygleason.evaluation.metrics import interval, point_metrics, predicted_classes, resampled_metrics


def with_grades(table: pd.DataFrame, probabilities: np.ndarray, task: Task) -> pd.DataFrame:
    predicted = np.array(task.classes)[predicted_classes(probabilities)]
    return table.assign(predicted=predicted, **dict(zip(task.probability_columns, probabilities.T, strict=True)))


def by_patient(predictions: pd.DataFrame, task: Task) -> pd.DataFrame:
    """A patient's probabilities are the mean of his slides', and his label is the highest of theirs."""
    ordered = pd.Categorical(predictions["label"], task.classes, ordered=True)
    patients = predictions.assign(label=ordered).groupby("patient_id")
    table = patients.agg(slides=("slide_id", "size"), label=("label", "max")).reset_index()
    table["label"] = table["label"].astype("string")
    return with_grades(table, patients[task.probability_columns].mean().to_numpy(), task)


def summarise(scored: pd.DataFrame, baselines: dict[str, np.ndarray], task: Task, config: Config) -> dict[str, Any]:
    """`scored` has a label in every row, and each baseline has a row of probabilities for each of its rows."""
    has_patients = bool(scored["patient_id"].notna().any())
    groups = linked_groups(scored["patient_id"])
    labels, probabilities = _arrays(scored, task)

    def with_intervals(labels: np.ndarray, probabilities: np.ndarray, groups: np.ndarray) -> tuple[dict, dict]:
        resampled = resampled_metrics(labels, probabilities, groups, config.cv.bootstrap, config.seed)
        intervals = {name: interval(values) for name, values in resampled.items()}
        return point_metrics(labels, probabilities) | {"ci": intervals}, resampled

    def by(column: str) -> dict[Any, dict[str, Any]]:
        parts = scored.groupby(column)
        return {key: {"n_slides": len(part)} | point_metrics(*_arrays(part, task)) for key, part in parts}

    ours, our_resamples = with_intervals(labels, probabilities, groups)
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
        metrics["by_patient"] = with_intervals(*_arrays(patients, task), np.arange(len(patients)))[0]
    for name, theirs in baselines.items():
        entry, resamples = with_intervals(labels, theirs, groups)
        if ours["auc"] is not None:
            lead = our_resamples["auc"] - resamples["auc"]
            entry["auc_lead"] = {"value": ours["auc"] - entry["auc"], "ci": interval(lead)}
        metrics["baselines"][name] = entry
    return metrics


def _arrays(table: pd.DataFrame, task: Task) -> tuple[np.ndarray, np.ndarray]:
    labels = pd.Categorical(table["label"], task.classes).codes.astype(int)
    return labels, table[task.probability_columns].to_numpy()
