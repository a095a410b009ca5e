"""The out-of-distribution check: whether a new slide is like the training slides."""

import numpy as np
from pydantic import Field

from raygleason.config.schema import Settings
from raygleason.features.bag import floored

FEWEST_PATCHES = 10
# A slide is unusual when it lies this many times further out than the training slides' 99th percentile.
UNUSUAL_FACTOR = 1.5


class TrainingDistribution(Settings):
    """Where the training slides' mean features lie. The aliases are the names in saved files."""

    centre: list[float]
    deviation: list[float] = Field(validation_alias="spread", serialization_alias="spread")
    usual_distance: float = Field(validation_alias="reach", serialization_alias="reach")
    median_patches: float

    @classmethod
    def fit(cls, means: np.ndarray, patches: np.ndarray) -> "TrainingDistribution":
        centre, deviation = means.mean(axis=0), floored(means.std(axis=0))
        usual = float(np.quantile(_distance(means, centre, deviation), 0.99))
        return cls(
            centre=centre.tolist(),
            deviation=deviation.tolist(),
            usual_distance=usual,
            median_patches=np.median(patches),
        )

    def flags(self, mean: np.ndarray, patches: int) -> list[str]:
        distance = _distance(mean, np.array(self.centre), np.array(self.deviation))
        is_unusual = bool(distance > UNUSUAL_FACTOR * self.usual_distance)
        is_small = patches < max(min(FEWEST_PATCHES, self.median_patches / 2), self.median_patches / 10)
        return ["unlike the training slides"] * is_unusual + ["very little tissue"] * is_small


def _distance(means: np.ndarray, centre: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(np.square((means - centre) / deviation), axis=-1))
