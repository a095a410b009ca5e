"""Labelled patches, served in batches from their cache on disk."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from raygleason.config.schema import Config
from raygleason.encoders.augment import augment
from raygleason.slides.normalisation import normalise
from raygleason.slides.patch_file import PatchFile
from raygleason.storage.location import Location

RARE_PATTERN = 5
MAX_LOADER_WORKERS = 8


class PatchSet:
    """Every patch takes its slide's pattern."""

    def __init__(self, slides: Sequence[tuple[Location, int]], config: Config, cores: int) -> None:
        self._files, self._config = [PatchFile(location) for location, _ in slides], config
        self._workers = min(cores - 1, MAX_LOADER_WORKERS)
        self._places = [(number, row) for number, file in enumerate(self._files) for row in range(len(file))]
        self.patterns = np.array([slides[number][1] for number, _ in self._places], dtype=int)

    def __len__(self) -> int:
        return len(self._places)

    def epoch_order(self, rng: np.random.Generator) -> np.ndarray:
        """Shuffled, with pattern 5 repeated until it is as common as the rarest other."""
        rare = np.flatnonzero(self.patterns == RARE_PATTERN)
        others = np.unique(self.patterns[self.patterns != RARE_PATTERN], return_counts=True)[1]
        repeats = rng.choice(rare, max(0, others.min() - len(rare))) if len(rare) else rare
        return rng.permutation(np.concatenate([np.arange(len(self)), repeats]))

    def batches(self, order: np.ndarray, size: int, augment_seed: int | None = None) -> DataLoader:
        """Each batch's indices and pixels. A batch has a seed of its own, so the number of workers changes nothing."""
        starts: Any = range(0, len(order), size)
        load = partial(self._batch, order, size, augment_seed)
        # Without a generator of its own, the loader would draw from the one that dropout uses.
        return DataLoader(starts, None, collate_fn=load, num_workers=self._workers, generator=torch.Generator())

    def _batch(self, order: np.ndarray, size: int, seed: int | None, start: int) -> tuple[np.ndarray, np.ndarray]:
        rng = None if seed is None else np.random.default_rng([seed, start])
        indices = order[start : start + size]
        return indices, np.stack([self._patch(index, rng) for index in indices])

    def _patch(self, index: int, rng: np.random.Generator | None) -> np.ndarray:
        number, row = self._places[index]
        patch = normalise(self._files[number].patch(row), self._config)
        return augment(patch, rng) if rng and self.patterns[index] == RARE_PATTERN else patch
