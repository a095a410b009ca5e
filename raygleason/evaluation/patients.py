"""A patient's grade, which is his worst core's."""

import numpy as np
import pandas as pd

from raygleason.cohort.tasks import Task

SURE_CANCER = 0.7
SLIDE_ONLY = ["slide_id", "site", "fold", "label", "seen_in_training"]


def by_patient(predictions: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Each patient's row is that of his worst slide, and his label is the highest of his slides'."""
    slides = predictions.dropna(subset="patient_id")
    ordered = pd.Categorical(slides["label"], task.classes, ordered=True)
    patients = slides.assign(label=ordered).groupby("patient_id")
    table = patients.agg(slides=("slide_id", "size"), label=("label", "max")).astype({"label": "string"})
    worst = slides.iloc[np.lexsort(_severity(slides, task))].drop_duplicates("patient_id", keep="last")
    worst = worst.assign(worst_slide=worst["slide_id"]).drop(columns=SLIDE_ONLY, errors="ignore")
    return table.join(worst.set_index("patient_id")).reset_index()


def _severity(slides: pd.DataFrame, task: Task) -> list[np.ndarray]:
    """Keys that sort a patient's slides from the least to the most severe, the last key first."""
    expected = slides[task.probability_columns].to_numpy() @ np.arange(len(task.classes))
    if "predicted_isup" not in slides:
        return [expected]
    p_cancer = slides["p_cancer"].fillna(1).to_numpy(float)
    # Each added core is one more chance of a false alarm, so a doubtful cancer never displaces a sure one.
    is_sure = p_cancer >= SURE_CANCER
    return [expected, np.where(is_sure, slides["predicted_isup"], p_cancer - 1)]
