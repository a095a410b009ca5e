"""What a model makes of one slide."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from raygleason.cohort.tasks import Task
from raygleason.features.bag import Bag


@dataclass(frozen=True)
class SlidePrediction:
    probabilities: np.ndarray
    """Of the task's classes."""
    patches: dict[str, np.ndarray]
    """The columns of the evidence table. `evidence` is the log-odds of the higher grade for a slide of such patches."""
    columns: dict[str, Any] = field(default_factory=dict)
    """The model's own further columns of the predictions table."""
    offset: np.ndarray | None = None
    """From the training slides' centre, scaled so that a usual new slide's has length 1."""
    outlier_limit: float = np.inf
    """The squared length of `offset` past which the slide is unlike the training slides."""


def predict_case(models: Sequence[Any], bags: list[Bag], whole: Bag | None, task: Task) -> list[SlidePrediction]:
    """Each slide's prediction. A model that learned from patients' slides joined also grades the `whole` of these.

    The pattern model does not: a patient has his worst slide's grade, and benign tissue would hide a small tumour.
    """
    predict = models[0].predict
    slides = [predict(models, bag, task) for bag in bags]
    if whole is None or "predicted_isup" in slides[0].columns:
        return slides
    patient = predict(models, whole, task) if len(bags) > 1 else slides[0]
    columns = dict(zip(task.patient_columns, patient.probabilities.tolist(), strict=True))
    return [replace(each, columns=each.columns | columns) for each in slides]
