"""Vendor formats, through OpenSlide."""

from collections.abc import Iterator

import numpy as np
import openslide

from raygleason.slides.slide import WHITE, Level, Region, Slide, number, on_white


class OpenSlideSlide(Slide):
    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = path
        self._handle = handle = openslide.OpenSlide(path)
        self.format = handle.properties[openslide.PROPERTY_NAME_VENDOR]
        self.levels = [
            Level(width, height, downsample)
            for (width, height), downsample in zip(handle.level_dimensions, handle.level_downsamples, strict=True)
        ]
        self.mpp = number(handle.properties.get(openslide.PROPERTY_NAME_MPP_X))
        self.mpp_y = number(handle.properties.get(openslide.PROPERTY_NAME_MPP_Y))
        self.objective_power = number(handle.properties.get(openslide.PROPERTY_NAME_OBJECTIVE_POWER))

    def _regions(self, level: int, corners: np.ndarray, side: int) -> Iterator[Region]:
        for x, y in np.rint(corners * self.levels[level].downsample).astype(int).tolist():
            try:
                yield self._read(self._handle, level, x, y, side)
            except openslide.OpenSlideError:
                # One bad tile spoils a handle for every thread, so only a private one can tell whose tile it was.
                self._handle = openslide.OpenSlide(self._path)
                try:
                    yield self._read(openslide.OpenSlide(self._path), level, x, y, side)
                except openslide.OpenSlideError:
                    self.damaged_tiles.add((level, x, y))
                    yield Region(np.full((side, side, 3), WHITE, np.uint8), damaged=True)

    @staticmethod
    def _read(handle: openslide.OpenSlide, level: int, x: int, y: int, side: int) -> Region:
        return Region(on_white(np.asarray(handle.read_region((x, y), level, (side, side)))))
