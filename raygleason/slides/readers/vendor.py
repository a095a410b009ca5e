"""Vendor formats, through OpenSlide."""

import re
from collections.abc import Iterator

import numpy as np
import openslide

from raygleason.messages.errors import SlideError
from raygleason.slides.slide import WHITE, Level, Region, Slide, number, on_white

# How OpenSlide's errors speak of a sound file that it has no decoder for
UNSUPPORTED = re.compile(r"\b(unsupported (?!or missing)|cannot handle ).*", re.IGNORECASE)


class OpenSlideSlide(Slide):
    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = path
        self._handle = handle = _open(path)
        self.format = handle.properties[openslide.PROPERTY_NAME_VENDOR]
        self.levels = [
            Level(width, height, downsample)
            for (width, height), downsample in zip(handle.level_dimensions, handle.level_downsamples, strict=True)
        ]
        self.mpp = number(handle.properties.get(openslide.PROPERTY_NAME_MPP_X))
        self.mpp_y = number(handle.properties.get(openslide.PROPERTY_NAME_MPP_Y))
        self.objective_power = number(handle.properties.get(openslide.PROPERTY_NAME_OBJECTIVE_POWER))
        self.bounds_x = int(handle.properties.get(openslide.PROPERTY_NAME_BOUNDS_X, 0))
        self.bounds_y = int(handle.properties.get(openslide.PROPERTY_NAME_BOUNDS_Y, 0))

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


def _open(path: str) -> openslide.OpenSlide:
    try:
        return openslide.OpenSlide(path)
    except openslide.OpenSlideError as error:
        if cause := UNSUPPORTED.search(str(error)):
            raise SlideError(
                f"OpenSlide does not read this variant of its format ({cause[0]}). Export the slide as SVS or OME-TIFF."
            ) from error
        raise
