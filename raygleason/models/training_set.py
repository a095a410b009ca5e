"""What a fold's model is fitted on, and what fitting gives. It holds training slides alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from raygleason.cohort.folds import stratified_folds
from raygleason.features.summary import FeatureSummary
from raygleason.models.calibration import Calibration

Split = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class TrainingSet:
    """`groups` number the patients. `labels` is -1 for a slide outside the task's classes."""

    summaries: Sequence[FeatureSummary]
    groups: np.ndarray
    labels: np.ndarray
    grades: np.ndarray

    def __getitem__(self, keep: np.ndarray) -> "TrainingSet":
        return TrainingSet(
            list(compress(self.summaries, keep)), self.groups[keep], self.labels[keep], self.grades[keep]
        )

    @property
    def ranks(self) -> np.ndarray:
        return np.array([grade.rank for grade in self.grades], float)

    def pooled(self, statistics: list[int]) -> np.ndarray:
        return np.stack([summary.pooled[statistics] for summary in self.summaries])

    def sampled_patches(self) -> np.ndarray:
        return np.concatenate([summary.sample for summary in self.summaries])

    def inner_folds(self, count: int, seed: list[int]) -> np.ndarray:
        return stratified_folds(self.groups, self.ranks, count, seed)

    def inner_splits(self, count: int, seed: list[int]) -> list[Split]:
        folds = self.inner_folds(count, seed)
        return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]

    def calibration(self, scores: np.ndarray, classes: int) -> Calibration:
        """`scores` is NaN for a slide that no inner split held out."""
        usable = (self.labels >= 0) & np.isfinite(scores)
        return Calibration.fit(scores[usable], self.labels[usable], classes)


@dataclass(frozen=True)
class Fit:
    """`losses` has each epoch's training and validation loss, and `epochs` the one that each member kept."""

    model: Any
    losses: np.ndarray
    epochs: list[int]
    monitored_classes: np.ndarray | None = None
    """For the paper's protocol: after each epoch, the first network's class for each monitored slide."""
