"""A TIFF's samples as 8-bit RGB, whatever their depth and the order of their channels."""

import contextlib

import numpy as np

from raygleason.slides.readers.tiff_images import TiffImage
from raygleason.slides.readers.tiff_tiles import DECODER_ERRORS, ReadAt, TileGrid
from raygleason.slides.slide import WHITE, on_white

CAMERA_BITS = (8, 10, 12, 14, 16)
SAMPLED_TILES = 16


class SampleFormat:
    """`brightest` is the largest value in a sample of the image."""

    def __init__(self, image: TiffImage, brightest: int) -> None:
        self._order, bits, needed = image.rgb_order, image.stated_bits, max(8, brightest.bit_length())
        # Many writers state 16 bits whatever the camera gave. Some part of a brightfield scan is always near white.
        if not needed <= bits < CAMERA_BITS[-1]:
            bits = min(each for each in CAMERA_BITS if each >= needed)
        self._shift = bits - 8

    def as_rgb(self, samples: np.ndarray) -> np.ndarray:
        if samples.dtype.itemsize == 2:
            samples = np.minimum(samples >> self._shift, WHITE).astype(np.uint8)
        if samples.shape[-1] == 4:
            return on_white(samples)
        return samples if self._order == [0, 1, 2] else np.ascontiguousarray(samples[..., self._order])


def brightest_sample(grid: TileGrid, read_at: ReadAt) -> int:
    """From the same few tiles each time: an even spread, and the longest, which is no fill."""
    if grid.page.dtype == np.uint8:
        return WHITE
    held, brightest = np.flatnonzero(~grid.missing), 0
    spread = held[np.linspace(0, len(held) - 1, min(len(held), SAMPLED_TILES), dtype=int)]
    for index in {*spread, *held[np.argsort(grid.lengths[held], kind="stable")[-1:]]}:
        with contextlib.suppress(*DECODER_ERRORS):
            brightest = max(brightest, int(grid.tile(read_at, *divmod(int(index), grid.columns))[..., :3].max()))
    return brightest
