"""From graded slides to the prediction tables and the contents of metrics.json."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from raygleason.cohort.folds import linked_groups
from raygleason.cohort.tasks import Task
from raygleason.config.schema import Config
from raygleason.evaluation.metrics import (
    Scored,
    interval,
    lead_interval,
    point_metrics,
    predicted_classes,
    resampled_metrics,
)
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


def compute_metrics(
    scored: pd.DataFrame, baselines: dict[str, np.ndarray], task: Task, config: Config, within_folds: bool = False
) -> dict[str, Any]:
    """`scored` has a label in every row, and each baseline has a row of probabilities for each of its rows.

    Folds that differ in their mix of grades give their models different offsets, on which a pooled AUC scores even a
    constant far from 0.5. For such folds, `within_folds` makes the AUC compare only slides of one fold.
    """
    has_patients = bool(scored["patient_id"].notna().any())
    groups, folds = linked_groups(scored["patient_id"]), pd.factorize(scored["fold"])[0]
    ours = _scored(scored, task, folds if within_folds else None)

    def with_intervals(model: Scored, groups: np.ndarray) -> tuple[dict, dict]:
        resampled = resampled_metrics(model, groups, config.cv.bootstrap, config.seed)
        return point_metrics(model) | {"ci": {name: interval(each) for name, each in resampled.items()}}, resampled

    def by(column: str) -> dict[Any, dict[str, Any]]:
        return {
            key: {"n_slides": len(part)} | point_metrics(_scored(part, task)) for key, part in scored.groupby(column)
        }

    headline, our_resamples = with_intervals(ours, groups)
    metrics: dict[str, Any] = {
        "task": task.name,
        "classes": list(task.classes),
        "grouping": "patient" if has_patients else "slide",
        "n_slides": len(scored),
        "n_patients": int(groups.max() + 1) if has_patients else None,
        **headline,
        "auc_within_folds": within_folds,
        "by_patient": None,
        "by_site": by("site"),
        "folds": [{"fold": int(fold)} | values for fold, values in by("fold").items()],
        "baselines": {},
    }
    if has_patients:
        patients = by_patient(scored, task)
        strata = pd.Series(ours.strata, scored["slide_id"])[patients["worst_slide"]].to_numpy()
        metrics["by_patient"] = with_intervals(_scored(patients, task, strata), np.arange(len(patients)))[0]
    for name, probabilities in baselines.items():
        theirs = Scored.of(ours.labels, probabilities, strata=ours.strata)
        if name == "majority":  # it is constant in each fold, and so ranks nothing
            theirs = Scored(ours.labels, probabilities, probabilities.argmax(axis=1), folds)
        entry, resamples = with_intervals(theirs, groups)
        if headline["auc"] is not None and entry["auc"] is not None:
            lead = lead_interval(our_resamples["auc"], resamples["auc"])
            entry["auc_lead"] = {"value": headline["auc"] - entry["auc"], "ci": lead}
        metrics["baselines"][name] = entry
    return metrics


def _scored(table: pd.DataFrame, task: Task, strata: np.ndarray | None = None) -> Scored:
    labels = pd.Categorical(table["label"], task.classes).codes.astype(int)
    return Scored.of(labels, table[task.probability_columns].to_numpy(), predicted_labels(table, task), strata)
