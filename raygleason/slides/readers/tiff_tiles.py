"""One level of a TIFF, decoded from the file's own tiles or strips."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import imagecodecs
import numpy as np
import simplejpeg

from raygleason.messages.errors import SlideError
from raygleason.slides.readers.tiff_layout import CUT_SHORT

ReadAt = Callable[[int, int], bytes]  # (length, offset)

JPEG, APERIO_YCBCR, APERIO_RGB = 7, 33003, 33005
PHOTOMETRIC_RGB = 2
# Adobe's marker for "no colour transform". Aperio stores RGB, and says so only in the TIFF's tags.
RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
# Where a three-component JPEG 2000 codestream gives the horizontal step of its second component.
CHROMA_STEP_BYTE = 46
YCBCR_TO_RGB = np.array([[1, 0, 1.402, -179.456], [1, -0.344136, -0.714136, 135.459], [1, 1.772, 0, -226.816]])
RAW_STRIP_ROWS = 64
DECODER_ERRORS = (ValueError, RuntimeError, IndexError)  # a storage fault is an OSError, and no damage


class TileGrid:
    """`pages` is one RGB page, or three pages of one channel each. `missing` marks the tiles of zero length."""

    def __init__(self, pages: Sequence[Any], file_size: int) -> None:
        self.page = page = pages[0].keyframe
        self.width, self.height = page.imagewidth, page.imagelength
        self.offsets = np.concatenate([np.asarray(each.dataoffsets, np.int64) for each in pages])
        self.lengths = np.concatenate([np.asarray(each.databytecounts, np.int64) for each in pages])
        self.planes = len(pages) * page.shaped[0]
        self.tile_width = page.tilewidth or self.width
        self.tile_height = page.tilelength or min(page.rowsperstrip, self.height)
        self._raw = not page.is_tiled and page.is_final and self.planes == 1
        if self._raw:
            # An uncompressed image is often one huge strip, which can be cut anywhere.
            row_bytes, self.tile_height = page.nbytes // self.height, RAW_STRIP_ROWS
            tops = np.arange(0, self.height, RAW_STRIP_ROWS)
            self.offsets = self.offsets[0] + tops * row_bytes
            self.lengths = np.minimum(RAW_STRIP_ROWS, self.height - tops) * row_bytes
        self.columns, self.rows = -(-self.width // self.tile_width), -(-self.height // self.tile_height)
        count = self.planes * self.rows * self.columns
        if len(self.offsets) < count or ((self.offsets + self.lengths > file_size) & (self.lengths > 0)).any():
            raise SlideError(CUT_SHORT)
        self.missing = ((self.lengths == 0) | (self.offsets == 0))[:count].reshape(-1, self.rows, self.columns).any(0)
        self.is_jpeg = page.compression == JPEG and page.shaped[-1] == 3 and page.bitspersample == 8
        self._generic_decode, self._is_halved = page.decode, False
        marker = RGB_MARKER if page.photometric == PHOTOMETRIC_RGB else b""
        self._jpeg_header = b"\xff\xd8" + marker + (page.jpegtables or b"")[2:-2]

    def halved(self) -> "TileGrid":
        half = copy.copy(self)
        half.width, half.height, half._is_halved = -(-self.width // 2), -(-self.height // 2), True
        half.tile_width, half.tile_height = self.tile_width // 2, self.tile_height // 2
        return half

    def tile(self, read_at: ReadAt, row: int, column: int) -> np.ndarray:
        """Its samples as they are stored, cut to the image's edge."""
        indices = [(plane * self.rows + row) * self.columns + column for plane in range(self.planes)]
        planes = [self._decode(read_at(int(self.lengths[i]), int(self.offsets[i])), indices[0]) for i in indices]
        pixels = planes[0] if len(planes) == 1 else np.dstack(planes)
        height = min(self.tile_height, self.height - row * self.tile_height)
        width = min(self.tile_width, self.width - column * self.tile_width)
        if pixels.shape[0] < height or pixels.shape[1] < width:
            raise ValueError("the tile is smaller than its place")
        return pixels[:height, :width]

    def under(self, other: "TileGrid", row: int, column: int) -> tuple[slice, slice]:
        """The rows and columns of this level's tiles that lie under a tile of another."""
        down = other.tile_height / other.height * self.height / self.tile_height
        across = other.tile_width / other.width * self.width / self.tile_width
        return _span(row * down, down), _span(column * across, across)

    def _decode(self, data: bytes, index: int) -> np.ndarray:
        page = self.page
        if self._raw:
            stored = page.dtype.newbyteorder(page.parent.byteorder)
            return np.frombuffer(data, stored).reshape(-1, self.width, page.samplesperpixel)
        if self.is_jpeg:
            # Strict, as OpenSlide is: libjpeg would otherwise paint a corrupt tile and carry on.
            least_width = self.tile_width * self._is_halved
            return simplejpeg.decode_jpeg(self._jpeg_header + data[2:], min_width=least_width, strict=True)
        if page.compression in (APERIO_YCBCR, APERIO_RGB):
            pixels = imagecodecs.jpeg2k_decode(data)
            # The decoder turns YCbCr into RGB by itself only where the chroma is subsampled.
            still_ycbcr = page.compression == APERIO_YCBCR and data[CHROMA_STEP_BYTE] == 1
            return cv2.transform(pixels, YCBCR_TO_RGB) if still_ycbcr else pixels
        return self._generic_decode(data, index, jpegtables=page.jpegtables)[0][0]


def _span(start: float, length: float) -> slice:
    """A sliver of a tile is left out, since it comes only of a level's rounded size."""
    sliver = min(length, 1) / 20
    return slice(math.floor(start + sliver), math.ceil(start + length - sliver))
