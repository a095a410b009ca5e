"""The table of predictions: a row for each slide, with its probabilities and the class that follows from them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from raygleason.cohort.tasks import Task
from raygleason.evaluation.metrics import predicted_classes
from raygleason.models.prediction import SlidePrediction

UNLIKE, SMALL, SHIFTED = "unlike the training slides", "very little tissue", "batch unlike the training slides"
OUTSIDE, CAUSE = "graded ", "cause: "


def with_grades(
    table: pd.DataFrame,
    found: Sequence[SlidePrediction],
    task: Task,
    threshold: float | None = None,
) -> pd.DataFrame:
    probabilities, columns = np.stack([each.probabilities for each in found]), [each.columns for each in found]
    table = table.assign(predicted="", **dict(zip(task.probability_columns, probabilities.T, strict=True)))
    if any(columns):
        further = pd.DataFrame(columns, index=table.index)
        # What the model cannot know is None, which must become a missing number.
        table = table.assign(**further.astype({key: float for key in ("p_cancer", "tumour_share") if key in further}))
    if threshold is not None:
        table["threshold"] = threshold
    return table.assign(predicted=np.array(task.classes)[predicted_labels(table, task)])


def predicted_labels(table: pd.DataFrame, task: Task) -> np.ndarray:
    """By the threshold if there is one, or else the class of the predicted grade group, or else the median class."""
    probabilities = table[task.probability_columns].to_numpy()
    if "threshold" in table:
        return 1 * (probabilities[:, 1] >= table["threshold"].to_numpy())
    median = predicted_classes(probabilities) if task.is_ordered else probabilities.argmax(axis=1)
    if "predicted_isup" not in table:
        return median
    called = table["predicted_isup"].map(task.class_of_group).to_numpy(float)
    return np.where(np.isnan(called), median, called).astype(int)


def patient_ids(table: pd.DataFrame) -> pd.Series:
    """A slide with no patient stands for its own."""
    return table["patient_id"].astype("string").fillna("slide " + table["slide_id"].astype("string"))


def true_labels(table: pd.DataFrame, task: Task) -> np.ndarray:
    return table["label"].map(task.classes.index).to_numpy(int)


def outside_task(table: pd.DataFrame, task: Task) -> pd.Series:
    """A flag for each slide that the model grades outside the task's classes, and "" for the others."""
    if "predicted_isup" not in table:
        return pd.Series("", table.index)
    flags = OUTSIDE + table["predicted_gleason"] + f", not {task.scope}"
    return flags.where(~table["predicted_isup"].isin(task.class_of_group), "")


def countable(predictions: pd.DataFrame) -> pd.DataFrame:
    """The rows that the metrics count."""
    labelled = predictions[predictions["label"].notna()]
    return labelled[~labelled["seen_in_training"]] if "seen_in_training" in labelled else labelled
