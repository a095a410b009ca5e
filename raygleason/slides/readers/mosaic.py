"""Tiles that were cut from one slide, put together again."""

import functools
import io
import math
from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image

from raygleason.messages.errors import SlideError
from raygleason.slides.discovery import SlideFile
from raygleason.slides.readers.mosaic_layout import place_tiles
from raygleason.slides.slide import WHITE, Level, Region, Slide, on_white

SHRINKS = (1, 4, 16)
MAX_TILE_SIDE = 8192
CACHED_PIXELS = 32_000_000
SAMPLED_TILES = 5


class MosaicSlide(Slide):
    """Level 0's downsample is the names' coordinates for each pixel of a tile, so patches keep those coordinates."""

    format = "tiles"

    def __init__(self, file: SlideFile) -> None:
        super().__init__()
        self._files, self.is_remote = [location for location, _ in file.parts], not file.location.is_local
        # The largest files are whole tiles, and have tissue by which to join them.
        largest = np.argsort([-size for _, size in file.parts], kind="stable")
        shapes = [
            each.shape[1::-1] for index in largest[:SAMPLED_TILES] if (each := self._decode(index, 1)) is not None
        ]
        if not shapes:
            raise SlideError("Its tiles cannot be read. Copy or download them again.")
        self._size = np.max(shapes, axis=0)
        self._tiles: list[Callable[[int], np.ndarray | None]] = [
            functools.lru_cache(CACHED_PIXELS * each**2 // self._size.prod().item() + 4)(
                functools.partial(self._decode, shrink=each)
            )
            for each in SHRINKS
        ]
        placed = place_tiles(np.array(file.tiles), self._size, largest, self._tiles[0]) if file.tiles else None
        self._has_places = placed is not None
        self._lay_out(*placed or (self._in_a_square(int(self._size.max())), 1.0))

    def align(self, side: int) -> None:
        """Tiles of unknown place lie a patch apart, so that no patch spans two and none has another for a neighbour."""
        if self._has_places:
            return
        if 2 * self._size.min() < side:
            raise SlideError(
                f"Its tiles have no coordinates, and at {self._size.min()} pixels are under half of a patch's {side}. "
                "Set tiling.mpp and tiling.size to the tiles' own."
            )
        self._lay_out(self._in_a_square(side * (math.ceil(self._size.max() / side) + 1)), 1.0)

    def _in_a_square(self, pitch: int) -> np.ndarray:
        rows, columns = np.divmod(np.arange(len(self._files)), math.ceil(math.sqrt(len(self._files))))
        return np.column_stack([columns, rows]) * pitch

    def _lay_out(self, corners: np.ndarray, downsample: float) -> None:
        self._corners, (width, height) = corners, (corners.max(axis=0) + self._size).tolist()
        self.levels = [Level(-(-width // each), -(-height // each), downsample * each) for each in SHRINKS]

    def _regions(self, level: int, corners: np.ndarray, side: int) -> Iterator[Region]:
        near, far = self._corners // SHRINKS[level], -(-(self._corners + self._size) // SHRINKS[level])
        for corner in corners:
            pixels, damaged = np.full((side, side, 3), WHITE, np.uint8), False
            for index in np.flatnonzero(((near < corner + side) & (far > corner)).all(axis=1)).tolist():
                if (tile := self._tiles[level](index)) is None:
                    self.damaged_tiles.add((level, index, 0))
                    damaged = True
                    continue
                (x, y), (left, top) = np.maximum(near[index] - corner, 0), np.maximum(corner - near[index], 0)
                part = tile[top : top + side - y, left : left + side - x]
                pixels[y : y + part.shape[0], x : x + part.shape[1]] = part
            yield Region(pixels, damaged)

    def _decode(self, index: int, shrink: int) -> np.ndarray | None:
        """None if it is damaged."""
        content = self._files[index].read()
        try:
            image: Image.Image = Image.open(io.BytesIO(content), formats=("JPEG", "PNG", "TIFF", "WEBP"))
            if max(image.size) > MAX_TILE_SIDE:
                raise Image.DecompressionBombError
            width, height = (-(-each // shrink) for each in image.size)
            image.draft("RGB", (width, height))  # a JPEG shrinks as it is decoded
            image = image if image.mode == "RGB" else image.convert("RGBA")
            pixels = np.asarray(image.resize((width, height), Image.Resampling.BOX))
        except Image.DecompressionBombError as error:
            raise SlideError(f"{self._files[index].name} is too large for a tile. Leave out slides.tiles.") from error
        except (OSError, ValueError, SyntaxError):
            return None
        return pixels if image.mode == "RGB" else on_white(pixels)
