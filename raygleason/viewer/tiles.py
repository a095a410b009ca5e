"""A slide as a pyramid of JPEG tiles, each level half the last, whatever levels its file has."""

import functools
import threading
from collections.abc import Callable

import numpy as np
import simplejpeg

from raygleason.slides.slide import WHITE, Slide
from raygleason.slides.tiling import resized

TILE = 512
CACHED_TILES = 1024
# A tile that would be shrunk more than this from the file's nearest level is made from its four finer tiles.
MOST_SHRINK = 2.1


class TilePyramid:
    """At `depth` d, a tile's pixel is 2^d of level 0's. Thread-safe, and no tile is made twice at once."""

    def __init__(self, slide: Slide) -> None:
        self.slide, self.size = slide, np.array([slide.levels[0].width, slide.levels[0].height])
        self.top = max(0, int(np.ceil(np.log2(self.size.max() / TILE)))) + 1
        self._maker = functools.lru_cache(CACHED_TILES)(self._once)
        self._lock = threading.Lock()

    def has(self, depth: int, column: int, row: int) -> bool:
        return 0 <= depth <= self.top and all(
            0 <= at * TILE << depth < end for at, end in zip((column, row), self.size, strict=True)
        )

    def jpeg(self, depth: int, column: int, row: int) -> bytes:
        with self._lock:
            lock, make = self._maker(depth, column, row)
        with lock:
            return make()

    def _once(self, depth: int, column: int, row: int) -> tuple[threading.Lock, Callable[[], bytes]]:
        def make() -> bytes:
            return simplejpeg.encode_jpeg(self._pixels(depth, column, row), 90, colorsubsampling="444")

        return threading.Lock(), functools.cache(make)

    def _pixels(self, depth: int, column: int, row: int) -> np.ndarray:
        slide, downsample = self.slide, self.slide.levels[0].downsample * 2**depth
        level = slide.coarsest_level(downsample * 1.05)
        shrink = downsample / slide.levels[level].downsample
        if shrink <= MOST_SHRINK:
            corner = np.rint(np.array([[column, row]]) * TILE * shrink).astype(int)
            [region] = slide.regions(level, corner, round(TILE * shrink))
            return resized(region.pixels, TILE)
        half, pixels = TILE // 2, np.full((TILE, TILE, 3), WHITE, np.uint8)
        for down, across in np.ndindex(2, 2):
            if self.has(*(finer := (depth - 1, 2 * column + across, 2 * row + down))):
                part = simplejpeg.decode_jpeg(self.jpeg(*finer), min_width=half, min_height=half)
                pixels[down * half : (down + 1) * half, across * half : (across + 1) * half] = part
        return pixels
