"""A patient's grade, which is his worst core's."""

import numpy as np
import pandas as pd

from raygleason.cohort.tasks import Task

SLIDE_ONLY = ["slide_id", "site", "fold", "label", "flags", "seen_in_training"]


def by_patient(predictions: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Each patient's row is that of his worst slide, and his label is the highest of his slides'."""
    slides = predictions.dropna(subset="patient_id")
    ordered = pd.Categorical(slides["label"], task.classes, ordered=True)
    patients = slides.assign(label=ordered).groupby("patient_id")
    table = patients.agg(slides=("slide_id", "size"), label=("label", "max")).astype({"label": "string"})
    if "predicted_isup" in slides:
        slides = _allowing_for_cores(slides, task)
    expected = slides[task.probability_columns].to_numpy() @ np.arange(len(task.classes))
    keys = [expected]
    if "predicted_isup" in slides:
        keys.append(np.where(slides["predicted_isup"] > 0, slides["predicted_isup"], slides["p_cancer"] - 1))
    worst = slides.iloc[np.lexsort(keys)].drop_duplicates("patient_id", keep="last")
    worst = worst.assign(worst_slide=worst["slide_id"]).drop(columns=SLIDE_ONLY, errors="ignore")
    return table.join(worst.set_index("patient_id")).reset_index()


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
