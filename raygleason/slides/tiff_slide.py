"""Aperio, OME and generic TIFFs, read tile by tile from any seekable file."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import tifffile

from raygleason.errors import SlideError, SlideSkipped
from raygleason.slides.image_slide import ImageSlide
from raygleason.slides.slide import WHITE, Level, Region, Slide, number
from raygleason.slides.tiff_tiles import ReadAt, TileGrid, as_rgb

MAX_PAGES = 256
MAX_TILE_PIXELS = 16_000_000
REMOTE_BLOCK_BYTES = 1 << 20
MICRONS_PER_TAG_UNIT = {2: 25_400, 3: 10_000, 4: 1000, 5: 1}
MICRONS_PER_OME_UNIT = {"nm": 1e-3, "µm": 1, "mm": 1e3, "cm": 1e4, "m": 1e6}
# A resolution tag coarser than this was written for a printer.
COARSEST_TAG_MPP = 10


class TiffSlide(Slide):
    def __init__(self, format: str, grids: list[TileGrid], read_at: ReadAt, remote: bool) -> None:
        super().__init__()
        self.format, self._grids, self._read_at, self._remote = format, grids, read_at, remote
        self.levels = [Level(grid.width, grid.height, _downsample(grids[0], grid)) for grid in grids]

    def regions(self, level: int, corners: np.ndarray, side: int) -> Iterator[Region]:
        grid = self._grids[level]
        read_at = _in_blocks(self._read_at) if self._remote else self._read_at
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


def needs_openslide(tiff: tifffile.TiffFile) -> bool:
    """These vendors' tiles overlap, are padded or are placed by metadata."""
    page = tiff.pages.first
    ventana = page.is_bif or b"iScan" in bytes(page.tags.valueof("XMP", b""))
    return page.is_ndpi or page.is_philips or page.is_scn or ventana or page.software.startswith("MedScan")


def open_tiff(tiff: tifffile.TiffFile, read_at: ReadAt, size: int, remote: bool) -> Slide:
    grids = [TileGrid(pages) for pages in _pyramid(tiff)]
    for grid in grids:
        if len(grid.offsets) < grid.rows * grid.columns or (grid.offsets + grid.lengths).max() > size:
            raise SlideError("The file is cut short. Copy or download it again.")
    base = grids[0]
    format = "aperio" if base.page.is_svs else "ome-tiff" if tiff.is_ome else "tiff"
    slide: Slide = TiffSlide(format, grids, read_at, remote)
    if base.tile_width * base.tile_height > MAX_TILE_PIXELS:
        whole = base.page.asarray if base.planes == 1 else lambda: np.moveaxis(tiff.asarray(), 0, -1)
        slide = ImageSlide(format, base.width, base.height, lambda: as_rgb(whole()))
    slide.mpp = _aperio_field(base.page, "MPP") or _ome_mpp(tiff, base.width) or _tag_mpp(base.page)
    slide.objective_power = _aperio_field(base.page, "AppMag")
    return slide


def _pyramid(tiff: tifffile.TiffFile) -> list[list[Any]]:
    """The largest image and its shrunken copies, each as a list of pages."""
    pages = [page.aspage() for page in itertools.islice(tiff.pages, MAX_PAGES)]
    base = max(pages, key=lambda page: page.imagewidth * page.imagelength)
    if base.photometric == tifffile.PHOTOMETRIC.PALETTE:
        raise SlideSkipped("It is an indexed-colour picture, such as an annotation mask, and no H&E image.")
    if base.bitspersample == 8 and base.samplesperpixel == 1 and tiff.series[0].shape[:-2] == (3,):
        return [list(level.pages) for level in tiff.series[0].levels]
    if base.samplesperpixel not in (3, 4) or base.dtype not in (np.uint8, np.uint16) or base.photometric == 5:
        raise SlideError("It is not an RGB image: it may be a fluorescence or grey scan. Use the brightfield H&E scan.")

    levels = [base]
    for page in sorted([*pages, *(each.aspage() for each in base.pages or ())], key=lambda page: -page.imagewidth):
        height = base.imagelength * page.imagewidth / base.imagewidth
        same_shape = abs(page.imagelength - height) <= 1 + base.imagelength / base.imagewidth
        associated = not page.is_tiled or re.search(r"\b(label|macro)\b", page.description[:80], re.IGNORECASE)
        smaller = page.imagewidth < levels[-1].imagewidth
        if smaller and same_shape and not associated and page.samplesperpixel == base.samplesperpixel:
            levels.append(page)
    return [[page] for page in levels]


def _downsample(base: TileGrid, grid: TileGrid) -> float:
    """Rounded sides make a factor of 2 look like 2.0005."""
    ratio = (base.width / grid.width + base.height / grid.height) / 2
    whole = round(ratio)
    return whole if max(abs(base.width / whole - grid.width), abs(base.height / whole - grid.height)) <= 1 else ratio


def _aperio_field(page: Any, name: str) -> float | None:
    found = re.search(rf"\|\s*{name}\s*=\s*([^|;]+)", page.description)
    return number(found[1]) if found else None


def _ome_mpp(tiff: tifffile.TiffFile, width: int) -> float | None:
    if not tiff.ome_metadata:
        return None
    images = tifffile.xml2dict(tiff.ome_metadata)["OME"].get("Image", [])
    for pixels in (image["Pixels"] for image in (images if isinstance(images, list) else [images])):
        if pixels["SizeX"] == width and (size := number(pixels.get("PhysicalSizeX"))):
            return size * MICRONS_PER_OME_UNIT.get(pixels.get("PhysicalSizeXUnit", "µm"), 0) or None
    return None


def _tag_mpp(page: Any) -> float | None:
    unit, per_unit = MICRONS_PER_TAG_UNIT.get(page.resolutionunit), page.resolution[0]
    if page.is_imagej and re.search(r"unit=(micron|um|µm|\\u00B5m)", page.description):
        unit = 1
    return unit / per_unit if unit and per_unit and unit / per_unit <= COARSEST_TAG_MPP else None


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
