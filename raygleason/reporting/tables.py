"""The report's tables of slides, as plain values."""

from typing import Any

import numpy as np
import pandas as pd

from raygleason.cohort.scores import PATTERNS
from raygleason.cohort.tasks import Task
from raygleason.evaluation.patients import rows_by
from raygleason.evaluation.predictions import predicted_labels
from raygleason.reporting.contents import RunContents
from raygleason.storage.layout import SlidePictures

# The list shows them in this order. Those with `digits` hold numbers.
COLUMNS: dict[str, dict[str, Any]] = {
    "slide_id": {"title": "Slide"},
    "patient_id": {"title": "Patient"},
    "site": {"title": "Site"},
    "gleason": {"title": "Labelled Gleason"},
    "label": {"title": "Label"},
    "predicted": {"title": "Predicted"},
    "predicted_gleason": {"title": "Model's score"},
    "sureness": {"title": "Sureness", "digits": 2},
    "positive": {"digits": 3, "listOnly": True},
    "threshold": {"title": "Threshold", "digits": 3, "factOnly": True},
    "p_cancer": {"title": "p(cancer)", "digits": 3},
    "tumour_share": {"title": "Tumour %", "digits": 0},
    **{f"pattern_{pattern}_share": {"title": f"Pattern {pattern} %", "digits": 0} for pattern in PATTERNS},
    "fold": {"title": "Fold", "digits": 0},
    "selected_patches": {"title": "Patches", "digits": 0},
    "remarks": {"title": "Remarks"},
}
SCORE_OF_NAME = {"benign": 0, "GG1": 6, "GG2": 7, "GG3": 7, "7": 7, "GG4": 8, "GG5": 9}


def slide_table(run: RunContents) -> dict[str, Any]:
    """For the report's and the viewer's scripts: a row for each of the run's slides. An empty column is left out."""
    table, task = _joined(run), run.task
    table = table.assign(**(100 * table.filter(regex="^(tumour|pattern_.)_share$")))
    columns = [{"key": key} | column for key, column in COLUMNS.items() if key in table and table[key].notna().any()]
    columns = [{"title": f"p({task.classes[-1]})"} | each if each["key"] == "positive" else each for each in columns]
    values = table[[*(column["key"] for column in columns), "reason", "wrong", "flagged"]].round(4)
    rows = values.astype(object).where(values.notna(), None).to_dict("records")
    probabilities = table.reindex(columns=task.probability_columns).to_numpy(float).round(4)
    places = zip(table["pictures"].fillna(""), table["explanations"].fillna(""), strict=True)
    for row, own, place in zip(rows, probabilities, places, strict=True):
        row |= {
            "pictures": _pictures(run, *place),
            "probabilities": own.tolist() if np.isfinite(own).all() and len(own) else None,
        }
    return {"columns": columns, "classes": task.class_names, "rows": rows}


def grade_counts(run: RunContents) -> list[dict[str, Any]]:
    slides = run.slides.assign(gleason=run.slides["value"]) if run.task.column else run.slides
    if slides["gleason"].isna().all():
        return []
    scored = slides["slide_id"].isin(run.scored["slide_id"] if run.metrics else [])
    grades = slides.assign(usable=slides["status"] == "ok", scored=scored).groupby(slides["gleason"].fillna("No label"))
    counts = grades.agg(
        patients=("patient_id", "nunique"),
        found=("slide_id", "size"),
        usable=("usable", "sum"),
        scored=("scored", "sum"),
    )
    counts["trained"] = (counts["usable"] - counts["scored"]) * int(run.is_cross_validation)
    return sorted(counts.reset_index().to_dict("records"), key=lambda row: (_score(row["gleason"]), row["gleason"]))


def remarks(run: RunContents) -> list[tuple[str, str, list[str]]]:
    """Each status and reason with its slides: failed, then skipped, then the notes on usable slides."""
    slides = run.slides[(run.slides["status"] != "ok") | (run.slides["reason"] != "")]
    causes = [(status, why, list(group["slide_id"])) for (status, why), group in slides.groupby(["status", "reason"])]
    return sorted(causes, key=lambda cause: cause[0] == "ok")


def _joined(run: RunContents) -> pd.DataFrame:
    table = run.slides.reindex(columns=run.slides.columns.union(["explanations"])).astype({"explanations": "string"})
    table = table.assign(wrong=False, flagged=(table["status"] == "failed") | (table["damaged_tiles"] > 0))
    words, task = {"status": table["status"].replace("ok", "")}, run.task
    if run.predictions is not None:
        graded = run.predictions.assign(sureness=_sureness(run.predictions, task))
        table = table.merge(graded.drop(columns=["patient_id", "site"]), "left", "slide_id")
        if run.metrics:
            words["unscored"] = ((table["status"] == "ok") & table["label"].isna()).map({True: "not scored"})
        judged = rows_by(run.unit, run.predictions, task).dropna(subset="label").query("label != predicted")
        table["wrong"] = table["slide_id"].isin(judged["slide_id"])
        if run.unit == "patient":
            table["wrong"] |= table["patient_id"].isin(judged["patient_id"]) & table["predicted"].notna()
        words["wrong"] = table["wrong"].map({True: "misgraded" if run.unit == "slide" else "patient misgraded"})
        if "flags" in table:
            words["flags"] = table["flags"]
            table["flagged"] |= table["flags"].fillna("") != ""
        if run.is_prediction:
            words["seen"] = table["seen_in_training"].map({True: "seen in training"})
        if "predicted_isup" in table:  # a benign slide has no tumour to share out
            table.loc[table["predicted_isup"] == 0, [f"pattern_{pattern}_share" for pattern in PATTERNS]] = None
        if task.is_binary and task.probability_columns[1] != "p_cancer":
            table["positive"] = table[task.probability_columns[1]]
        names = dict(zip(task.classes, task.class_names, strict=True))
        table[["label", "predicted"]] = table[["label", "predicted"]].replace(names)
    words["damage"] = (table["damaged_tiles"] > 0).map({True: "damaged tiles"})
    said = pd.DataFrame(words).astype("string").fillna("").itertuples(index=False)
    table["remarks"] = ["; ".join(filter(None, row)) or None for row in said]
    # A label that only repeats the Gleason column says nothing.
    return table.drop(columns="label", errors="ignore") if task.only_patterns else table


def _sureness(predictions: pd.DataFrame, task: Task) -> np.ndarray:
    """The probability of the predicted class. With a threshold, the odds are counted from there, so 0.5 is on it."""
    probabilities = predictions[task.probability_columns].to_numpy()
    if "threshold" in predictions:
        weighted = probabilities * np.column_stack([predictions["threshold"], 1 - predictions["threshold"]]).clip(1e-12)
        probabilities = weighted / weighted.sum(axis=1, keepdims=True)
    sureness = probabilities[np.arange(len(predictions)), predicted_labels(predictions, task)]
    if "predicted_isup" in predictions:  # called benign under a task that has no such class
        return np.where(
            (predictions["predicted"] == "benign") & ("benign" not in task.classes),
            1 - predictions["p_cancer"],
            sureness,
        )
    return sureness


def _pictures(run: RunContents, name: str, explanations: str) -> dict[str, str]:
    """The relative path of each picture that the slide has, by the picture's name."""
    scan, why = run.folder.pictures(name), SlidePictures(run.folder.root / explanations)
    files = scan.mask, scan.blue_ratio, why.patterns, why.pattern_close_ups, why.evidence, why.clusters, why.close_ups
    return {file.stem: run.folder.relative(file) for file in files if file in run.pictures}


def _score(gleason: str) -> int:
    return sum(map(int, gleason.split("+"))) if "+" in gleason else SCORE_OF_NAME.get(gleason, 99)
