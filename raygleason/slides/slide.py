"""The one interface behind which every slide format is read."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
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
    mpp_y: float | None = None
    objective_power: float | None = None

    def __init__(self) -> None:
        self.damaged_tiles: set[tuple[int, ...]] = set()

    @abstractmethod
    def regions(self, level: int, corners: np.ndarray, side: int) -> Iterator[Region]:
        """A square at each (x, y), in the level's own pixels. Corners come in rows, from the top. Thread-safe."""

    def coarsest_level(self, downsample: float) -> int:
        """The cheapest level that is shrunk no more than this."""
        return max((i for i, level in enumerate(self.levels) if level.downsample <= downsample), default=0)

    def forget_damage(self, level: int) -> bool:
        """For a caller that will read a finer level instead, and so lose nothing. Says whether there was any."""
        damaged = {tile for tile in self.damaged_tiles if tile[0] == level}
        self.damaged_tiles -= damaged
        return bool(damaged)


def on_white(rgba: np.ndarray) -> np.ndarray:
    """Transparent pixels lie outside the scan, and would read as black."""
    rgb, alpha = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), cv2.extractChannel(rgba, 3)
    if alpha.min() == WHITE:
        return rgb
    return cv2.bitwise_not(cv2.multiply(cv2.bitwise_not(rgb), cv2.cvtColor(alpha, cv2.COLOR_GRAY2RGB), scale=1 / WHITE))


def number(text: object) -> float | None:
    """A positive number from a file's metadata. Some scanners write a decimal comma."""
    try:
        value = float(str(text).replace(",", "."))
    except ValueError:
        return None
    return value if 0 < value < math.inf else None
