"""A patient's grade, which is his worst core's unless the model graded all his slides together."""

import numpy as np
import pandas as pd

from raygleason.cohort.tasks import Task
from raygleason.config.schema import Unit
from raygleason.evaluation.estimates import each_repeat
from raygleason.evaluation.predictions import patient_ids, predicted_labels

SLIDE_ONLY = ["slide_id", "site", "fold", "label", "flags", "seen_in_training"]


def has_patient_rows(predictions: pd.DataFrame, task: Task, unit: Unit) -> bool:
    """Of unordered classes no slide is the worst, so a patient has a class only if all his slides share one."""
    is_joined = unit == "patient" or task.patient_columns[0] in predictions
    return bool(predictions["patient_id"].notna().any()) and (task.is_ordered or is_joined)


def by_patient(predictions: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Each patient's row is that of his worst slide, and his label is the highest of his slides'."""
    slides = predictions.dropna(subset="patient_id")
    ordered = pd.Categorical(slides["label"], task.classes, ordered=True)
    patients = slides.assign(label=ordered).groupby("patient_id")
    table = patients.agg(slides=("slide_id", "size"), label=("label", "max")).astype({"label": "string"})
    if "predicted_isup" in slides:
        slides = _allowing_for_cores(slides, task)
    probabilities = slides[task.probability_columns].to_numpy()
    keys = [probabilities @ np.arange(len(task.classes)) if task.is_ordered else probabilities.max(axis=1)]
    if "predicted_isup" in slides:
        keys.append(np.where(slides["predicted_isup"] > 0, slides["predicted_isup"], slides["p_cancer"] - 1))
    worst = slides.iloc[np.lexsort(keys)].drop_duplicates("patient_id", keep="last")
    if is_joined := task.patient_columns[0] in worst:
        joined = dict(zip(task.probability_columns, task.patient_columns, strict=True))
        worst = worst.assign(**{own: worst[his] for own, his in joined.items()}).drop(columns=task.patient_columns)
    if is_joined or "threshold" in worst:
        called = np.array(task.classes)[predicted_labels(worst, task)]
        worst = worst.assign(predicted=worst["predicted"].mask(worst["predicted"].isin(task.classes), called))
    worst = worst.assign(worst_slide=worst["slide_id"]).drop(columns=SLIDE_ONLY, errors="ignore")
    return table.join(worst.set_index("patient_id")).reset_index()


def rows_by(unit: Unit, predictions: pd.DataFrame, task: Task) -> pd.DataFrame:
    """What is scored: the slides, or in each repeat the patients."""
    if unit == "slide":
        return predictions
    parts = []
    for slides in each_repeat(predictions):
        patients = by_patient(slides.assign(patient_id=patient_ids(slides)), task).rename(
            columns={"worst_slide": "slide_id"}
        )
        parts.append(patients.merge(slides[["slide_id", "site", "fold"]], on="slide_id"))
    return pd.concat(parts, ignore_index=True)


def _allowing_for_cores(slides: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Each added core is one more chance of a false alarm, so a core's odds of cancer are divided by √(cores)."""
    p, divisor = slides["p_cancer"], np.sqrt(slides.groupby("patient_id")["slide_id"].transform("size"))
    allowed = p / (p + (1 - p) * divisor)
    slides = slides.copy()
    if 0 in task.class_of_group:
        lowest, *higher = task.probability_columns
        slides[higher] = slides[higher].mul((allowed / p).fillna(1), axis=0)
        slides[lowest] = (1 - slides[higher].sum(axis=1)).clip(0)
    slides["p_cancer"] = allowed
    benign = {"predicted_isup": 0, "predicted_gleason": "benign"}
    # A cross-validation's slides are known to be in the task's classes, and its `predicted` keeps to them.
    if 0 in task.class_of_group or "seen_in_training" in slides:
        benign["predicted"] = task.classes[task.class_of_group[0]] if 0 in task.class_of_group else "benign"
    slides.loc[allowed < 0.5, list(benign)] = list(benign.values())
    return slides
