"""The baseline that gives every slide the training slides' shares of the classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raygleason.cohort.tasks import Task
from raygleason.features.bag import Bag
from raygleason.models.prediction import SlidePrediction
from raygleason.models.training_set import Fit, TrainingSet


@dataclass(frozen=True)
class MajorityModel:
    shares: np.ndarray

    @classmethod
    def fit(cls, slides: TrainingSet) -> Fit:
        counts = np.bincount(slides.labels[slides.labels >= 0], minlength=len(slides.task.classes))
        return Fit(cls(counts / counts.sum()), [], np.empty((0, 2)), [])

    @staticmethod
    def predict(models: Sequence["MajorityModel"], bag: Bag, task: Task) -> SlidePrediction:
        return SlidePrediction(models[0].shares, {})
