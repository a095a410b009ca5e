"""One slide's patch features, and their pooled statistics."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

MEAN, LOW_TENTH, HIGH_TENTH, DEVIATION, MAXIMUM = range(5)
GAP_PATCHES = 1000


@dataclass(frozen=True)
class Views:
    """For each view: its change, and what that added to its patch's features."""

    changes: np.ndarray
    shifts: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Views"]) -> "Views":
        return cls(np.concatenate([each.changes for each in parts]), np.concatenate([each.shifts for each in parts]))

    def __len__(self) -> int:
        return len(self.changes)

    def take(self, rows: np.ndarray) -> "Views":
        return Views(self.changes[rows], self.shifts[rows])

    def among(self, changes: Collection[str]) -> "Views":
        return self.take(np.isin(self.changes, list(changes)))


@dataclass(frozen=True)
class Bag:
    """`xy` is each patch's corner and `size` its side, in `unit`: level-0 pixels, or µm for STAMP's files."""

    features: np.ndarray
    xy: np.ndarray | None = None
    size: float | None = None
    unit: str = "px"
    encoder: str | None = None
    slide_fingerprint: str | None = None
    tuned_its_encoder: bool = False
    mpp: float | None = None
    """Of level 0, where that is known."""
    # Other tools' files have none of the rest.
    tissue: np.ndarray | None = None
    """The share of each patch that is tissue."""
    views: Views | None = None
    appearance: list[float] | None = None
    """The slide's median of each of `slides.appearance.TRAITS`."""

    @classmethod
    def joined(cls, bags: list["Bag"], max_patches: int | None = None) -> "Bag":
        """Several slides as one, laid side by side too far apart to touch. Coordinates count in patches."""
        if len(bags) == 1:
            return bags[0]
        features, places, left = np.concatenate([bag.features for bag in bags]), [], 0.0
        for bag in bags:
            if bag.xy is not None:
                places.append((bag.xy - bag.xy.min(axis=0)) / bag.side + [left, 0])
                left = places[-1][:, 0].max() + GAP_PATCHES
        kept = np.linspace(0, len(features) - 1, min(len(features), max_patches or len(features))).round().astype(int)
        xy = np.concatenate(places) if len(places) == len(bags) else None
        return cls(features, xy, 1.0, tissue=np.concatenate([bag.weights for bag in bags])).take(kept)

    def __len__(self) -> int:
        return len(self.features)

    def take(self, rows: np.ndarray) -> "Bag":
        xy, tissue = (None if each is None else each[rows] for each in (self.xy, self.tissue))
        return replace(self, features=self.features[rows], xy=xy, tissue=tissue)

    @property
    def weights(self) -> np.ndarray:
        """Each patch counts by its tissue, where that is known."""
        return np.ones(len(self), np.float32) if self.tissue is None else self.tissue

    @property
    def side(self) -> float:
        """`size` or, since CLAM's files do not give it, the usual distance to the nearest patch."""
        if self.size or self.xy is None:
            return self.size or 1.0
        from scipy.spatial import KDTree  # slow to import, and our own embeddings give their size

        corners = np.unique(self.xy, axis=0)
        return float(np.median(KDTree(corners).query(corners, 2)[0][:, 1])) if len(corners) > 1 else 256.0

    @cached_property
    def pooled(self) -> np.ndarray:
        """A row for each of the five statistics above, over the patches. The mean and the deviation are weighted."""
        ordered = np.sort(np.ascontiguousarray(self.features.T))
        tenth = round(0.1 * (len(self) - 1))
        low, high = ordered[:, tenth], ordered[:, -1 - tenth]
        shares = self.weights / self.weights.sum()
        mean = shares @ self.features
        return np.stack([mean, low, high, np.sqrt(shares @ np.square(self.features - mean)), ordered[:, -1]])


def features_fingerprint(features: np.ndarray) -> str:
    """The same for the same numbers, whatever the file's name or format."""
    spread = features[:: max(1, len(features) // 16)]
    return hashlib.sha256(repr(features.shape).encode() + spread.tobytes()).hexdigest()[:32]


def floored(deviations: np.ndarray) -> np.ndarray:
    """For standardising: a feature that is nearly dead in training must not explode on a new slide."""
    return np.maximum(deviations, 0.1 * deviations.mean() + 1e-12)
