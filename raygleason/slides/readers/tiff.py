"""Aperio, OME and generic TIFFs, read tile by tile from any seekable file."""

import functools
import itertools
from collections.abc import Iterator

import cv2
import numpy as np
import tifffile

from raygleason.slides.readers.image import ImageSlide
from raygleason.slides.readers.tiff_layout import Pyramid, pyramid
from raygleason.slides.readers.tiff_samples import SampleFormat, brightest_sample
from raygleason.slides.readers.tiff_scale import aperio_field
from raygleason.slides.readers.tiff_tiles import DECODER_ERRORS, ReadAt, TileGrid
from raygleason.slides.slide import WHITE, Level, Region, Slide
from raygleason.slides.watchdog import heartbeat

MAX_TILE_PIXELS = 16_000_000
REBUILD_BLOCK_PIXELS = 2048
REMOTE_BLOCK_BYTES = 1 << 20


class TiffSlide(Slide):
    def __init__(
        self, format: str, grids: list[TileGrid], samples: SampleFormat, read_at: ReadAt, remote: bool
    ) -> None:
        super().__init__()
        self.format, self._grids, self._read_at, self.is_remote = format, grids, read_at, remote
        self.levels = [Level(grid.width, grid.height, _downsample(grids[0], grid)) for grid in grids]
        self._samples = samples

    @functools.cached_property
    def halved(self) -> Slide | None:
        """libjpeg's half size is within half a grey level of shrinking. JPEG 2000's would move the grades."""
        if not all(
            grid.is_jpeg and grid.page.is_tiled and grid.tile_width % 16 == grid.tile_height % 16 == 0
            for grid in self._grids
        ):
            return None
        half = TiffSlide(
            self.format, [grid.halved() for grid in self._grids], self._samples, self._read_at, self.is_remote
        )
        half.damaged_tiles = self.damaged_tiles
        return half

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
        """None for one that is damaged, or that the scanner left out."""
        grid = self._grids[level]
        try:
            if not grid.missing[row, column]:
                return self._samples.as_rgb(grid.tile(read_at, row, column))
            was_scanned = level and not self._grids[0].missing[self._grids[0].under(grid, row, column)].all()
            return self._rebuilt(level, row, column) if was_scanned else None
        except DECODER_ERRORS:
            self.damaged_tiles.add((level, row, column))
            return None

    def _rebuilt(self, level: int, row: int, column: int) -> np.ndarray:
        """A missing tile, shrunk from the next finer level in blocks of bounded size."""
        grid, ratio = self._grids[level], self.levels[level].downsample / self.levels[level - 1].downsample
        step = max(1, min(grid.tile_width, grid.tile_height, int(REBUILD_BLOCK_PIXELS / ratio)))
        places = np.array([(x, y) for y in range(0, grid.tile_height, step) for x in range(0, grid.tile_width, step)])
        origin = np.array([column * grid.tile_width, row * grid.tile_height])
        regions = self._regions(level - 1, np.rint((origin + places) * ratio).astype(int), round(step * ratio))
        tile = np.empty((grid.tile_height, grid.tile_width, 3), np.uint8)
        for (x, y), region in zip(places, regions, strict=True):
            if region.damaged:
                raise ValueError("the finer level is damaged here")
            _paste(cv2.resize(region.pixels, (step, step), interpolation=cv2.INTER_AREA), tile, x, y)
            heartbeat()
        return tile


def open_tiff(tiff: tifffile.TiffFile, read_at: ReadAt, size: int, remote: bool, scene: int | None) -> Slide:
    scan = pyramid(tiff, size, scene)
    grids = [TileGrid(pages, size) for pages in scan.levels]
    base = grids[0]
    format = "aperio" if base.page.is_svs else "ome-tiff" if tiff.is_ome else "tiff"
    if format == "aperio":
        _spread_missing(grids)
    slide = (
        ImageSlide(format, base.width, base.height, lambda: _whole(scan))
        if base.tile_width * base.tile_height > MAX_TILE_PIXELS
        else TiffSlide(format, grids, SampleFormat(scan.image, brightest_sample(base, read_at)), read_at, remote)
    )
    slide.mpp, slide.mpp_y, slide.scene = scan.image.mpp("X"), scan.image.mpp("Y"), scan.scene
    slide.objective_power = aperio_field(base.page, "AppMag")
    return slide


def _spread_missing(grids: list[TileGrid]) -> None:
    """Aperio's encoder spoils the coarser tiles above one of zero length, so OpenSlide rebuilds them too."""
    for finer, coarser in itertools.pairwise(grids):
        if finer.missing.any():
            for row, column in np.ndindex(coarser.rows, coarser.columns):
                coarser.missing[row, column] |= finer.missing[finer.under(coarser, row, column)].any()


def _whole(scan: Pyramid) -> np.ndarray:
    planes = [page.asarray() for page in scan.levels[0]]
    samples = np.dstack(planes) if len(planes) > 1 else np.moveaxis(planes[0], scan.image.page.axes.index("S"), -1)
    return SampleFormat(scan.image, int(samples[..., :3].max())).as_rgb(samples)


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
