"""The directions in which a scanner or a stain moves the features, and the linear map that shrinks them."""

from dataclasses import dataclass

import numpy as np

from raygleason.features.bag import Views, floored
from raygleason.slides.views import TRAINING_CHANGES

# A direction shrinks by the root of 1 + STRENGTH times the views' variance along it, in standardised features.
STRENGTH = 10
MAX_DIRECTIONS = 256


@dataclass(frozen=True)
class Nuisance:
    """The map is the identity less `amounts @ directions`. A model folds it into its own first weights."""

    amounts: np.ndarray
    directions: np.ndarray

    @classmethod
    def fit(cls, patches: np.ndarray, views: Views) -> "Nuisance":
        """With no training view, the map changes nothing."""
        scale = floored(patches.std(axis=0, dtype=np.float64))
        shifts = views.among(TRAINING_CHANGES).shifts / scale
        if not len(shifts):
            return cls(shifts.T, shifts)
        variances, axes = np.linalg.eigh(shifts.T @ shifts / len(shifts))
        largest = slice(-min(MAX_DIRECTIONS, len(shifts)), None)
        axes, kept = axes[:, largest], 1 / np.sqrt(1 + STRENGTH * variances[largest].clip(0))
        return cls(axes / scale[:, None], (1 - kept)[:, None] * axes.T * scale)

    def __len__(self) -> int:
        return len(self.directions)

    def shrink(self, features: np.ndarray) -> np.ndarray:
        return features - features @ self.amounts @ self.directions

    def fold_into(self, weights: np.ndarray) -> np.ndarray:
        """Weights that give on features as they come what these give on shrunk ones. Features are the last axis."""
        return weights - weights @ self.directions.T @ self.amounts.T
