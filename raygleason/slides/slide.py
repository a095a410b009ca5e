"""The one interface behind which every slide format is read."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

WHITE = 255


@dataclass(frozen=True)
class Level:
    width: int
    height: int
    downsample: float


@dataclass(frozen=True)
class Region:
    """RGB pixels. Whatever the file does not hold, or holds damaged, is white."""

    pixels: np.ndarray
    damaged: bool = False


class Slide(ABC):
    """The scan alone: no reader offers the label or macro image, which can show a patient's name."""

    format: str
    levels: list[Level]
    mpp: float | None = None
    objective_power: float | None = None

    def __init__(self) -> None:
        self.damaged_tiles: set[tuple[int, ...]] = set()

    @abstractmethod
    def regions(self, level: int, corners: np.ndarray, side: int) -> Iterator[Region]:
        """A square at each (x, y), in the level's own pixels. Corners come in rows, from the top. Thread-safe."""

    def coarsest_level(self, downsample: float) -> int:
        """The cheapest level that is shrunk no more than this."""
        return max((i for i, level in enumerate(self.levels) if level.downsample <= downsample), default=0)


def on_white(rgba: np.ndarray) -> np.ndarray:
    """Transparent pixels lie outside the scan, and would read as black."""
    if rgba[..., 3].min() == WHITE:
        return np.ascontiguousarray(rgba[..., :3])
    alpha = rgba[..., 3:].astype(np.uint16)
    return (WHITE - (WHITE - rgba[..., :3]) * alpha // WHITE).astype(np.uint8)


def number(text: object) -> float | None:
    """A number from a file's metadata. Some scanners write a decimal comma."""
    try:
        return float(str(text).replace(",", "."))
    except ValueError:
        return None
