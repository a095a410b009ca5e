"""What a fold's model is fitted on, and what fitting gives. It holds training slides alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from raygleason.cohort.folds import NEVER_TESTED, stratified_folds
from raygleason.features.summary import FeatureSummary
from raygleason.models.calibration import Calibration

Split = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class TrainingSet:
    """`groups` number the patients. `labels` is -1 for a slide outside the task's classes.

    `finetuned` marks the patients whom the extractor was trained on. Their features give their labels away, so they
    are never held out to calibrate or to stop early.
    """

    summaries: Sequence[FeatureSummary]
    groups: np.ndarray
    labels: np.ndarray
    grades: np.ndarray
    finetuned: np.ndarray

    def __getitem__(self, keep: np.ndarray) -> "TrainingSet":
        arrays = self.groups, self.labels, self.grades, self.finetuned
        return TrainingSet(list(compress(self.summaries, keep)), *(array[keep] for array in arrays))

    @property
    def ranks(self) -> np.ndarray:
        return np.array([grade.rank for grade in self.grades], float)

    @property
    def nearest_labels(self) -> np.ndarray:
        """The labels, where a slide outside the task's classes takes that of the nearest grade inside."""
        ranks, inside = np.unique(np.column_stack([self.ranks, self.labels])[self.labels >= 0], axis=0).T
        return np.where(
            self.labels >= 0, self.labels, inside[np.abs(self.ranks[:, None] - ranks).argmin(axis=1)]
        ).astype(int)

    def levels(self, all_grades: bool) -> np.ndarray:
        """Each slide's place on an ordinal scale from 0: of the grade groups, or of the task's classes."""
        return self.ranks - self.ranks.min() if all_grades else self.labels.astype(float)

    def pooled(self, statistics: list[int]) -> np.ndarray:
        return np.stack([summary.pooled[statistics] for summary in self.summaries])

    def sampled_patches(self) -> np.ndarray:
        return np.concatenate([summary.sample for summary in self.summaries])

    def inner_folds(self, count: int, seed: list[int]) -> np.ndarray:
        folds, free = np.full(len(self.groups), NEVER_TESTED), ~self.finetuned
        folds[free] = stratified_folds(self.groups[free], self.ranks[free], count, seed)
        return folds

    def inner_splits(self, count: int, seed: list[int]) -> list[Split]:
        folds = self.inner_folds(count, seed)
        return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(folds.max() + 1)]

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
