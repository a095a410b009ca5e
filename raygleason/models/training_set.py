"""What a fold's model is fitted on, and what fitting gives. It holds training slides alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raygleason.cohort.folds import NEVER_TESTED, stratified_folds
from raygleason.cohort.tasks import Task, task_named
from raygleason.features.bag import Bag
from raygleason.graphs.nuisance import Nuisance
from raygleason.graphs.projection import Projection
from raygleason.models.calibration import Calibration


@dataclass(frozen=True)
class TrainingSet:
    """A row for each slide or, where labels are the patients', for all the slides of one patient.

    `finetuned` marks the patients whom the extractor was trained on. Their features give their labels away, so they
    are never held out to calibrate or to stop early.
    """

    task: Task
    nuisance: Nuisance
    projection: Projection
    bags: Sequence[Bag]
    """After the projection."""
    pooled: np.ndarray
    """Of the features as they came."""
    slide_means: Sequence[np.ndarray]
    """The mean node of each of the row's slides."""
    groups: np.ndarray
    """They number the patients."""
    labels: np.ndarray
    """-1 outside the task's classes."""
    grades: np.ndarray
    finetuned: np.ndarray

    @property
    def ranks(self) -> np.ndarray:
        """A column's task knows no grades, so there the labels stand in, as for the severities."""
        return np.array(self.labels if self.task.column else [grade.rank for grade in self.grades], float)

    @property
    def severities(self) -> np.ndarray:
        return self.ranks if self.task.column else np.array([grade.severity for grade in self.grades])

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

    def one_against_rest(self) -> list["TrainingSet"]:
        task = task_named(self.task.name, ("rest", "one"))
        return [replace(self, task=task, labels=1 * (self.labels == one)) for one in range(len(self.task.classes))]

    def held_out(self, count: int, seed: list[int]) -> np.ndarray:
        """Rows by inner folds, and true where the fold's member does not train on the row."""
        folds, free = np.full(len(self.groups), NEVER_TESTED), ~self.finetuned
        folds[free] = stratified_folds(self.groups[free], self.ranks[free], count, seed)
        return folds[:, None] == np.arange(folds.max() + 1)

    def calibration(self, scores: np.ndarray) -> Calibration:
        """`scores` is NaN for a slide that no inner split held out."""
        usable = (self.labels >= 0) & np.isfinite(scores)
        return Calibration.fit(scores[usable], self.labels[usable], len(self.task.classes))


@dataclass(frozen=True)
class Fit:
    """`losses` has each epoch's training and validation loss, and `epochs` the one that each member kept."""

    model: Any
    members: list[Any]
    """Each as a model of its own, in the order of the inner folds that they held out."""
    losses: np.ndarray
    epochs: list[int]
    monitored_classes: np.ndarray | None = None
    """For the paper's protocol: after each epoch, the first network's class for each monitored slide."""
