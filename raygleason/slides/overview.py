"""A small picture of a whole slide, read in blocks so that memory stays bounded."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from raygleason.messages.errors import SlideError
from raygleason.slides.slide import WHITE, Region, Slide
from raygleason.slides.threads import visit_regions

BLOCK_PIXELS = 512
MAX_OVERVIEW_PIXELS = 64_000_000


@dataclass(frozen=True)
class Overview:
    """`downsample` is level-0 pixels for each of these."""

    pixels: np.ndarray
    downsample: float


def read_overview(slide: Slide, downsample: float, threads: int = 1) -> Overview:
    """The slide shrunk about this much. Damage on a coarse level would hide much tissue, so a finer one is tried."""
    base = slide.levels[0]
    downsample = max(downsample, base.downsample * math.sqrt(base.width * base.height / MAX_OVERVIEW_PIXELS))
    level = slide.coarsest_level(downsample * 1.2)
    overview = _shrunk_level(slide, level, downsample, threads)
    if level and slide.forget_damage(level):
        overview = _shrunk_level(slide, level - 1, downsample, threads)
    if slide.damaged_tiles and overview.pixels.min() == WHITE:
        raise SlideError(
            "Its pixels cannot be decoded: the file is damaged, or compressed in an unknown way. "
            "Copy it again, or export it with JPEG compression."
        )
    return overview


def _shrunk_level(slide: Slide, index: int, downsample: float, threads: int) -> Overview:
    level = slide.levels[index]
    factor = max(1, round(downsample / level.downsample))
    small = -(-min(BLOCK_PIXELS, max(level.width, level.height)) // factor)
    block = small * factor
    rows, columns = -(-level.height // block), -(-level.width // block)
    places = np.array([(column, row) for row in range(rows) for column in range(columns)])
    canvas = np.empty((rows * small, columns * small, 3), np.uint8)

    def paste(number: int, region: Region) -> None:
        x, y = places[number] * small
        canvas[y : y + small, x : x + small] = cv2.resize(region.pixels, (small, small), interpolation=cv2.INTER_AREA)

    visit_regions(slide, index, places * block, block, paste, threads)
    pixels = canvas[: max(1, level.height // factor), : max(1, level.width // factor)]
    return Overview(np.ascontiguousarray(pixels), level.downsample * factor)
