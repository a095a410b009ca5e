"""The one interface behind which every slide format is read."""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from raygleason.messages.errors import RaygleasonError, SlideError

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
    scene: int | None = None
    """Which one this is, of a file that has several."""
    bounds_x = bounds_y = 0
    """Where the scanned area begins on level 0, which in some formats spans the whole glass."""
    is_remote = False
    is_slow_to_open = False
    """It was copied or decoded whole, so whoever has it open should read all that is needed."""

    def __init__(self) -> None:
        self.damaged_tiles: set[tuple[int, ...]] = set()

    def regions(self, level: int, corners: np.ndarray, side: int) -> Iterator[Region]:
        """A square at each (x, y), in the level's own pixels. Corners come in rows, from the top. Thread-safe."""
        with as_slide_error(self.is_remote):
            yield from self._regions(level, corners, side)

    @abstractmethod
    def _regions(self, level: int, corners: np.ndarray, side: int) -> Iterator[Region]: ...

    @property
    def halved(self) -> "Slide | None":
        """The same slide with every level at half its size, if it can be decoded so."""
        return None

    def align(self, side: int) -> None:  # noqa: B027
        """Be told a patch's side on level 0. Only loose tiles have a layout to choose."""

    def coarsest_level(self, downsample: float) -> int:
        """The cheapest level that is shrunk no more than this."""
        return max((i for i, level in enumerate(self.levels) if level.downsample <= downsample), default=0)

    def forget_damage(self, level: int) -> bool:
        """For a caller that will read a finer level instead, and so lose nothing. Says whether there was any."""
        damaged = {tile for tile in self.damaged_tiles if tile[0] == level}
        self.damaged_tiles -= damaged
        return bool(damaged)


@contextlib.contextmanager
def as_slide_error(is_remote: bool) -> Iterator[None]:
    """Around a decoder, which may raise any kind of error on a broken file."""
    try:
        yield
    except RaygleasonError:
        raise
    except PermissionError as error:
        raise SlideError("You do not have permission to read it. Ask its owner for access.") from error
    except FileNotFoundError as error:
        raise SlideError("It was moved or deleted after the command began. Put it back, and run again.") from error
    except Exception as error:
        if isinstance(error, OSError) and is_remote:
            raise SlideError(f"Reading it from storage failed ({error}). Check the network, and run again.") from error
        raise SlideError(
            f"It cannot be read as a slide ({str(error) or type(error).__name__}). "
            "The file may be cut short or damaged: copy or download it again."
        ) from error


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
