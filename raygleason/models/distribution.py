"""The out-of-distribution checks: whether a new slide, or a whole batch, is like the training slides."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from raygleason.config.schema import Settings
from raygleason.features.bag import floored
from raygleason.slides.appearance import TRAITS

FEWEST_PATCHES = 10
# A slide is unusual when it lies this many times further out than the training slides' 99th percentile.
UNUSUAL_FACTOR = 1.5
# For the pattern model, it is this many deviations above the mean of held-out slides' log distances.
OUTLIER_DEVIATIONS = 2.5
SHRINKAGE = 0.1
MAX_BATCH_SHIFT, MIN_BATCH_PATIENTS = 0.25, 5
# A model that was trained on views absorbs more. In a usual slide's squared distances, prostate from other biopsies
# lies up to 6 away, a rescanned batch of it is shifted by about 1, and skin lies about 20 away.
MIN_OUTLIER_LIMIT_WITH_VIEWS, MAX_BATCH_SHIFT_WITH_VIEWS = 8.0, 3.0


class TrainingDistribution(Settings):
    """Where the training slides' mean features lie. The aliases are the names in saved files."""

    centre: list[float]
    deviation: list[float] = Field(validation_alias="spread", serialization_alias="spread")
    usual_distance: float = Field(validation_alias="reach", serialization_alias="reach")
    median_patches: float
    appearance: list[tuple[float, float]] | None = None
    """The usual range of each of TRAITS, where the features came with pixels."""

    @classmethod
    def fit(
        cls, means: np.ndarray, patches: np.ndarray, appearances: list[list[float] | None]
    ) -> "TrainingDistribution":
        known = [each for each in appearances if each]
        centre, deviation = means.mean(axis=0), floored(means.std(axis=0))
        usual = float(np.quantile(_distance(means, centre, deviation), 0.99))
        return cls(
            centre=centre.tolist(),
            deviation=deviation.tolist(),
            usual_distance=usual,
            median_patches=np.median(patches),
            appearance=np.quantile(known, [0.025, 0.975], axis=0).T.tolist() if known else None,
        )

    def differences(self, appearance: list[float] | None) -> list[str] | None:
        """In words, each way in which a slide looks different past what a model can absorb. None if that is unknown."""
        if not appearance or not self.appearance:
            return None
        return [
            trait.lower if value < low else trait.higher
            for trait, value, (low, high) in zip(TRAITS, appearance, self.appearance, strict=True)
            if not low - trait.tolerance <= value <= high + trait.tolerance
        ]

    def is_outlier(self, mean: np.ndarray) -> bool:
        distance = _distance(mean, np.array(self.centre), np.array(self.deviation))
        return bool(distance > UNUSUAL_FACTOR * self.usual_distance)

    def is_small(self, patches: int) -> bool:
        return patches < max(min(FEWEST_PATCHES, self.median_patches / 2), self.median_patches / 10)


@dataclass(frozen=True)
class SlideWhitening:
    """The pattern model's check: a shrunk Mahalanobis distance of a slide's mean node, scaled on held-out slides."""

    centre: np.ndarray
    matrix: np.ndarray
    limit: np.ndarray

    @classmethod
    def fit(cls, means: np.ndarray, folds: np.ndarray, has_views: bool) -> "SlideWhitening":
        logs = np.empty(len(means))
        for fold in np.unique(folds):
            centre, matrix = _whitening(means[folds != fold])
            logs[folds == fold] = np.log(np.square((means[folds == fold] - centre) @ matrix).sum(axis=1) + 1e-12)
        centre, matrix = _whitening(means)
        limit = max(np.exp(OUTLIER_DEVIATIONS * logs.std()), MIN_OUTLIER_LIMIT_WITH_VIEWS * has_views)
        return cls(centre, matrix / np.exp(logs.mean() / 2), np.array([limit]))

    @property
    def outlier_limit(self) -> float:
        return float(self.limit[0])

    def offset(self, mean: np.ndarray) -> np.ndarray:
        return (mean - self.centre) @ self.matrix


def batch_shift(offsets: np.ndarray, patients: np.ndarray, limit: float) -> float:
    """The squared length of the offset that these patients share, where a usual slide's own is 1.

    It is the mean inner product between different patients, so it is near 0 for a usual batch of any size.
    """
    counts = np.bincount(patient := np.unique(patients, return_inverse=True)[1])
    if len(counts) < MIN_BATCH_PATIENTS:
        return 0.0
    # One wild slide must not speak for the batch.
    offsets = offsets / np.sqrt(np.maximum(np.square(offsets).sum(axis=1, keepdims=True) / limit, 1))
    means = np.zeros((len(counts), offsets.shape[1]))
    np.add.at(means, patient, offsets / counts[patient, None])
    return float(np.square(means.sum(axis=0)).sum() - np.square(means).sum()) / (len(means) * (len(means) - 1))


def _whitening(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centred = rows - rows.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(rows))
    return rows.mean(axis=0), axes / np.sqrt(variances.clip(0) + SHRINKAGE * variances.mean() + 1e-12)


def _distance(means: np.ndarray, centre: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(np.square((means - centre) / deviation), axis=-1))
