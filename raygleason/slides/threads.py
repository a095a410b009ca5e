"""A slide's regions, read and processed on several threads. The decoders and OpenCV release the interpreter."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from raygleason.slides.slide import Region, Slide
from raygleason.slides.watchdog import heartbeat


def visit_regions(
    slide: Slide, level: int, corners: np.ndarray, side: int, visit: Callable[[int, Region], None], threads: int
) -> None:
    """Call `visit` with each corner's index and region. A thread takes whole runs of rows, which share tiles."""

    def read(indices: np.ndarray) -> None:
        for index, region in zip(indices, slide.regions(level, corners[indices], side), strict=True):
            visit(index, region)
            heartbeat()

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read, np.array_split(np.arange(len(corners)), threads)))
