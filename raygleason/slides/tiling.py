"""The grid of patches, at a stated µm per pixel."""

from dataclasses import dataclass

import cv2
import numpy as np

from raygleason.config.schema import Tiling
from raygleason.messages.errors import SlideError
from raygleason.slides.scale import SAME_SCALE
from raygleason.slides.slide import Slide


@dataclass(frozen=True)
class Grid:
    """Patches are squares of `side` pixels on `level`, resized to `size`. `downsample` is the level's."""

    level: int
    side: int
    downsample: float
    size: int

    @classmethod
    def plan(cls, slide: Slide, mpp: float, tiling: Tiling) -> "Grid":
        level = slide.coarsest_level(tiling.mpp / mpp * (1 + SAME_SCALE))
        downsample = slide.levels[level].downsample
        ratio = tiling.mpp / (mpp * downsample)
        side = tiling.size if abs(1 / ratio - 1) <= SAME_SCALE else round(tiling.size * ratio)
        slide.align(round(side * downsample))
        if min(slide.levels[level].width, slide.levels[level].height) < side * (tiling.min_tissue if tiling.pad else 1):
            base, mpp = slide.levels[0], mpp * slide.levels[0].downsample
            raise SlideError(
                f"At {base.width * mpp:.0f} x {base.height * mpp:.0f} µm it is smaller than one patch of "
                f"{tiling.size * tiling.mpp:g} µm. If it is a thumbnail, use the scan itself; if not, check its scale."
            )
        return cls(level, side, downsample, tiling.size)

    @property
    def base_side(self) -> float:
        return self.side * self.downsample

    def positions(self, slide: Slide, pad: bool = False) -> np.ndarray:
        """The (column, row) of every patch on the slide, in rows from the top. With `pad`, some reach past its edge."""
        level = slide.levels[self.level]
        extra = self.side - 1 if pad else 0
        rows, columns = np.mgrid[: (level.height + extra) // self.side, : (level.width + extra) // self.side]
        return np.column_stack([columns.ravel(), rows.ravel()])

    def share_on_slide(self, slide: Slide, positions: np.ndarray) -> np.ndarray:
        level = slide.levels[self.level]
        return np.minimum(np.array([level.width, level.height]) / self.side - positions, 1).prod(axis=1)

    def base_corners(self, positions: np.ndarray) -> np.ndarray:
        return np.rint(positions * self.base_side).astype(np.int64)


def patch_means(image: np.ndarray, positions: np.ndarray, side: float) -> np.ndarray:
    """The mean of a one-channel overview over each patch, where a patch is `side` of its pixels wide."""
    sums = cv2.integral(image.view(np.uint8) if image.dtype == bool else image, sdepth=cv2.CV_64F)
    limit = np.array(image.shape[::-1])
    near = np.minimum(np.rint(positions * side).astype(int), limit - 1)
    far = np.clip(np.rint((positions + 1) * side).astype(int), near + 1, limit)
    (x0, y0), (x1, y1) = near.T, far.T
    return (sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0]) / (far - near).prod(axis=1)


def resized(pixels: np.ndarray, side: int) -> np.ndarray:
    if len(pixels) == side:
        return pixels
    return cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA if len(pixels) > side else cv2.INTER_CUBIC)
