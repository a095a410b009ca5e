"""From the table of predictions to the contents of metrics.json."""

from typing import Any

import pandas as pd

from raygleason.cohort.folds import linked_groups
from raygleason.cohort.tasks import Task
from raygleason.config.schema import Config, Unit
from raygleason.evaluation.estimates import Estimate, each_repeat, mean_metrics, scored_rows
from raygleason.evaluation.metrics import point_metrics
from raygleason.evaluation.patients import has_patient_rows, rows_by
from raygleason.labels.notation import parse_gleason


def compute_metrics(
    scored: pd.DataFrame,
    baselines: dict[str, pd.DataFrame],
    task: Task,
    config: Config,
    within_folds: bool = False,
    unit: Unit = "slide",
) -> dict[str, Any]:
    """`scored` has a label in every row, and may have `gleason` and `repeat`. Each baseline has the same slides.

    Folds that differ in their mix of grades give their models different offsets, on which a pooled AUC scores even a
    constant far from 0.5. For such folds, `within_folds` makes the AUC compare only slides of one fold.
    """
    slides, rows = each_repeat(scored)[0], rows_by(unit, scored, task)
    has_patients, ours = bool(slides["patient_id"].notna().any()), Estimate.of(rows, task, config, within_folds)

    def by(column: str, table: pd.DataFrame) -> dict[Any, dict[str, Any]]:
        counts = slides[column].value_counts()
        return {
            key: {"n_slides": int(counts[key])}
            | mean_metrics([point_metrics(scored_rows(each, task)) for each in each_repeat(part)])
            for key, part in table.groupby(column)
        }

    metrics: dict[str, Any] = {
        "task": task.name,
        "classes": list(task.classes),
        "model": config.model.kind,
        "unit": unit,
        "grouping": "patient" if has_patients else "slide",
        "n_slides": len(slides),
        "n_patients": int(linked_groups(slides["patient_id"]).max() + 1) if has_patients else None,
        **ours.with_intervals(),
        "auc_within_folds": within_folds,
        "by_patient": None,
        "by_grade": _by_grade(rows, task, config),
        "by_site": by("site", rows),
        "folds": [{"fold": int(fold)} | values for fold, values in by("fold", each_repeat(rows)[0]).items()],
        "baselines": {},
    }
    if target := config.threshold.target:  # the saved model's is the median of the folds'
        value = float(slides.drop_duplicates("fold")["threshold"].median())
        metrics["threshold"] = {"metric": target[0], "level": target[1], "value": value}
    if len(ours.repeats) > 1:
        metrics["repeats"] = ours.repeats
    if has_patient_rows(slides, task, unit):
        patients = (
            ours if unit == "patient" else Estimate.of(rows_by("patient", scored, task), task, config, within_folds)
        )
        metrics["by_patient"] = patients.with_intervals()
    for name, table in baselines.items():
        theirs = Estimate.of(rows_by(unit, table, task), task, config, within_folds, is_constant=name == "majority")
        leads = {f"{key}_lead": ours.lead(theirs, key) for key in ("auc", "kappa") if key in metrics}
        metrics["baselines"][name] = theirs.with_intervals() | {key: lead for key, lead in leads.items() if lead}
        if name == "majority":  # its AUC is a half for certain, so the lead is as uncertain as ours
            metrics["baselines"][name]["ci"]["auc"] = None
            if (lead := leads["auc_lead"]) and (bounds := metrics["ci"]["auc"]):
                lead["ci"] = [bound - 0.5 for bound in bounds]
    return metrics


def _by_grade(rows: pd.DataFrame, task: Task, config: Config) -> dict[str, dict[str, Any]]:
    """For each grade, or each class of a column: how often the class was right, and what was said."""
    has_grades = "gleason" in rows and not task.column
    # Under a threshold the class need not follow from the score, and it is the class that is counted.
    has_scores = has_grades and "predicted_gleason" in rows and "threshold" not in rows
    parts = {str(key): part for key, part in rows.groupby("gleason" if has_grades else "label")}
    found = {}
    for name in sorted(parts, key=(lambda text: parse_gleason(text).rank) if has_grades else task.classes.index):
        part, estimate = parts[name], Estimate.of(parts[name], task, config).with_intervals()
        said, repeats = part["predicted_gleason" if has_scores else "predicted"], len(each_repeat(part))
        found[name] = {"n": len(said) // repeats, "agreement": estimate["accuracy"], "ci": estimate["ci"]["accuracy"]}
        if has_scores and (group := parse_gleason(name).group) is not None:
            found[name]["same_group"] = float((part["predicted_isup"] == group).mean())
        found[name]["called"] = (said.value_counts() / repeats).round(1).to_dict()
    return found
