"""Aperio, OME and generic TIFFs, read tile by tile from any seekable file."""

import functools
from collections.abc import Iterator

import numpy as np
import tifffile

from raygleason.messages.errors import SlideError
from raygleason.slides.readers.image import ImageSlide
from raygleason.slides.readers.tiff_layout import CUT_SHORT, pyramid
from raygleason.slides.readers.tiff_scale import aperio_field, tiff_mpp
from raygleason.slides.readers.tiff_tiles import ReadAt, TileGrid, as_rgb
from raygleason.slides.slide import WHITE, Level, Region, Slide

MAX_TILE_PIXELS = 16_000_000
REMOTE_BLOCK_BYTES = 1 << 20


class TiffSlide(Slide):
    def __init__(self, format: str, grids: list[TileGrid], read_at: ReadAt, remote: bool) -> None:
        super().__init__()
        self.format, self._grids, self._read_at, self.is_remote = format, grids, read_at, remote
        self.levels = [Level(grid.width, grid.height, _downsample(grids[0], grid)) for grid in grids]

    def _regions(self, level: int, corners: np.ndarray, side: int) -> Iterator[Region]:
        grid = self._grids[level]
        read_at = _in_blocks(self._read_at) if self.is_remote else self._read_at
        # Corners come in rows, so a tile is kept until they have passed it, and is decoded once.
        rows: dict[int, dict[int, np.ndarray | None]] = {}
        for x, y in corners.tolist():
            top, left = y // grid.tile_height, x // grid.tile_width
            rows = {row: tiles for row, tiles in rows.items() if row >= top}
            pixels, damaged = np.full((side, side, 3), WHITE, np.uint8), False
            for row in range(top, min((y + side - 1) // grid.tile_height + 1, grid.rows)):
                tiles = rows.setdefault(row, {})
                for column in range(left, min((x + side - 1) // grid.tile_width + 1, grid.columns)):
                    if column not in tiles:
                        tiles[column] = self._tile(level, read_at, row, column)
                    tile = tiles[column]
                    if (row + 1) * grid.tile_height <= y + side and (column + 1) * grid.tile_width <= x + side:
                        del tiles[column]
                    if tile is None:
                        damaged |= (level, row, column) in self.damaged_tiles
                    else:
                        _paste(tile, pixels, column * grid.tile_width - x, row * grid.tile_height - y)
            yield Region(pixels, damaged)

    def _tile(self, level: int, read_at: ReadAt, row: int, column: int) -> np.ndarray | None:
        try:
            return self._grids[level].tile(read_at, row, column)
        except (ValueError, RuntimeError, IndexError):  # a decoder's; a storage fault is an OSError, and no damage
            self.damaged_tiles.add((level, row, column))
            return None


def open_tiff(tiff: tifffile.TiffFile, read_at: ReadAt, size: int, remote: bool) -> Slide:
    grids = [TileGrid(pages) for pages in pyramid(tiff, size)]
    for grid in grids:
        if len(grid.offsets) < grid.rows * grid.columns or (grid.offsets + grid.lengths).max() > size:
            raise SlideError(CUT_SHORT)
    base = grids[0]
    format = "aperio" if base.page.is_svs else "ome-tiff" if tiff.is_ome else "tiff"
    slide: Slide = TiffSlide(format, grids, read_at, remote)
    if base.tile_width * base.tile_height > MAX_TILE_PIXELS:
        whole = base.page.asarray if base.planes == 1 else lambda: np.moveaxis(tiff.asarray(), 0, -1)
        slide = ImageSlide(format, base.width, base.height, lambda: as_rgb(whole()))
    slide.mpp, slide.mpp_y = (tiff_mpp(tiff, base.page, axis) for axis in "XY")
    slide.objective_power = aperio_field(base.page, "AppMag")
    return slide


def _downsample(base: TileGrid, grid: TileGrid) -> float:
    """Rounded sides make a factor of 2 look like 2.0005."""
    ratio = (base.width / grid.width + base.height / grid.height) / 2
    whole = round(ratio)
    return whole if max(abs(base.width / whole - grid.width), abs(base.height / whole - grid.height)) <= 1 else ratio


def _paste(tile: np.ndarray, canvas: np.ndarray, x: int, y: int) -> None:
    part = tile[max(-y, 0) : canvas.shape[0] - y, max(-x, 0) : canvas.shape[1] - x]
    canvas[max(y, 0) : max(y, 0) + part.shape[0], max(x, 0) : max(x, 0) + part.shape[1]] = part


def _in_blocks(read_at: ReadAt) -> ReadAt:
    """Neighbouring tiles lie together in the file, so one request can fetch many."""

    @functools.lru_cache(maxsize=32)
    def block(index: int) -> bytes:
        return read_at(REMOTE_BLOCK_BYTES, index * REMOTE_BLOCK_BYTES)

    def read(length: int, offset: int) -> bytes:
        first, start = divmod(offset, REMOTE_BLOCK_BYTES)
        blocks = range(first, (offset + length - 1) // REMOTE_BLOCK_BYTES + 1)
        return b"".join(map(block, blocks))[start : start + length]

    return read
