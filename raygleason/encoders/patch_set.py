"""Labelled patches, served in batches from their cache on disk."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from raygleason.config import Colour
from raygleason.encoders.augment import augment
from raygleason.slides.patch_file import PatchFile
from raygleason.slides.reinhard import reinhard
from raygleason.storage import Location

RARE_PATTERN = 5


class PatchSet:
    """Every patch takes its slide's pattern."""

    def __init__(self, slides: Sequence[tuple[Location, int]], colour: Colour, threads: int) -> None:
        self._files, self._colour, self._threads = [PatchFile(location) for location, _ in slides], colour, threads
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

    def batches(
        self, order: np.ndarray, size: int, augment_seed: int | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each batch's indices and pixels, decoded a few batches ahead."""

        def load(start: int) -> tuple[np.ndarray, np.ndarray]:
            rng = None if augment_seed is None else np.random.default_rng([augment_seed, start])
            indices = order[start : start + size]
            return indices, np.stack([self._patch(index, rng) for index in indices])

        with ThreadPoolExecutor(self._threads) as pool:
            ahead: deque[Future[tuple[np.ndarray, np.ndarray]]] = deque()
            for start in range(0, len(order), size):
                ahead.append(pool.submit(load, start))
                if len(ahead) > 2 * self._threads:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)

    def _patch(self, index: int, rng: np.random.Generator | None) -> np.ndarray:
        number, row = self._places[index]
        patch = self._files[number].patch(row)
        if self._colour.normalise:
            patch = reinhard(patch, self._colour)
        return augment(patch, rng) if rng and self.patterns[index] == RARE_PATTERN else patch
