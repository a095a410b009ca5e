"""A model's metrics with their intervals, and its paired lead over another model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from raygleason.cohort.tasks import Task
from raygleason.config.schema import Config
from raygleason.evaluation.metrics import (
    Scored,
    confusion_matrices,
    interval,
    lead_interval,
    left_out_metrics,
    point_metrics,
    resampled_metrics,
)
from raygleason.evaluation.predictions import patient_ids, predicted_labels, true_labels


@dataclass(frozen=True)
class Estimate:
    """Over repeated cross-validations, a metric is the mean of the repeats', in each resample too."""

    repeats: list[dict[str, float | None]]
    resamples: dict[str, np.ndarray]
    left_out: dict[str, np.ndarray]
    confusion: list[list[float]]
    """Counts by label and then by predicted class."""

    @classmethod
    def of(
        cls, table: pd.DataFrame, task: Task, config: Config, within_folds: bool = False, is_constant: bool = False
    ) -> "Estimate":
        """Every row has a label. Two tables of the same patients get the same resamples."""
        points, resamples, left_out, counts = [], [], [], []
        for part in each_repeat(table):
            scored = scored_rows(part, task, within_folds or is_constant, is_constant)
            points.append(point_metrics(scored))
            groups = pd.factorize(patient_ids(part), sort=True)[0]
            resamples.append(resampled_metrics(scored, groups, config.cv.bootstrap, config.seed))
            counts.append(confusion_matrices(scored, np.ones((1, len(part))))[0])
            left_out.append(left_out_metrics(scored, groups))
        resampled, without_each = (
            {name: np.mean([one[name] for one in each], axis=0) for name in points[0]} for each in (resamples, left_out)
        )
        return cls(points, resampled, without_each, np.mean(counts, axis=0).round(1).tolist())

    @property
    def values(self) -> dict[str, float | None]:
        return mean_metrics(self.repeats)

    def with_intervals(self) -> dict[str, Any]:
        values = self.values
        return values | {
            "confusion": self.confusion,
            "ci": {name: None if values[name] is None else interval(self.resamples[name]) for name in values},
        }

    def lead(self, other: "Estimate", metric: str) -> dict[str, Any] | None:
        ours, theirs = self.values[metric], other.values[metric]
        if ours is None or theirs is None:
            return None
        influence = np.nanmax(np.abs(self.left_out[metric] - other.left_out[metric] - (ours - theirs)), initial=0)
        value, bounds = ours - theirs, lead_interval(self.resamples[metric], other.resamples[metric], influence)
        if bounds:
            # The resamples' extra patient is graded alike by both, which can draw all of them below a very large lead.
            most = 2 if metric in ("kappa", "brier") else 1
            bounds = np.clip([min(bounds[0], value), max(bounds[1], value)], -most, most).tolist()
        return {"value": value, "ci": bounds}


def each_repeat(table: pd.DataFrame) -> list[pd.DataFrame]:
    return [part for _, part in table.groupby("repeat")] if "repeat" in table else [table]


def mean_metrics(repeats: list[dict[str, float | None]]) -> dict[str, float | None]:
    means = pd.DataFrame(repeats, dtype=float).mean()
    return {str(name): None if np.isnan(value) else float(value) for name, value in means.items()}


def scored_rows(table: pd.DataFrame, task: Task, within_folds: bool = False, is_constant: bool = False) -> Scored:
    """A model that `is_constant` in each fold ranks nothing, and names the commonest class."""
    probabilities = table[task.probability_columns].to_numpy()
    predicted = probabilities.argmax(axis=1) if is_constant else predicted_labels(table, task)
    strata = pd.factorize(table["fold"])[0] if within_folds else None
    return Scored.of(true_labels(table, task), probabilities, predicted, strata, task.is_ordered)
