"""Generated slides of real sizes. They are made once and kept."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile

from raygleason.slides.generated import draw_slide, write_cohort

MPP, GLASS = 0.25, 243
# A large slide is a grid of blocks, each glass or one of a few pieces of tissue. Both tile sizes divide a block.
BLOCK, BLOCK_ROWS, BLOCK_COLUMNS, TISSUE_SHARE = 3840, 20, 24, 0.4
PATTERNS = [(3, 3), (3, 4), (4, 4), (4, 5), (5, 3), (0, 0)]
# Decoding time follows the bytes, so grain is added until a tile is as heavy as a real one, 14 to 25 kB.
GRAIN = 7


def _jpeg(tile: np.ndarray) -> bytes:
    return bytes(imagecodecs.jpeg8_encode(tile, level=70, colorspace="RGB", outcolorspace="RGB"))


def _jpeg2000(tile: np.ndarray) -> bytes:
    return bytes(imagecodecs.jpeg2k_encode(tile, level=42, codecformat="j2k", mct=True, reversible=False))


CODECS: dict[str, tuple[int, int, Callable[[np.ndarray], bytes]]] = {
    "jpeg": (240, 7, _jpeg),
    "jpeg2000": (256, 33005, _jpeg2000),
}


def large_slides(work: Path) -> Path:
    """Two slides of 92,160 x 76,800 pixels at 40x with levels 1, 4 and 16, as in TCGA."""
    folder = work / "large"
    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda codec: _write_large(folder / f"{codec}.svs", codec), CODECS))
    return folder


def biopsies(work: Path, count: int) -> Path:
    return write_cohort(work / f"biopsies-{count}", {(3, 4): count // 2, (4, 3): count // 2}, 5, (1024, 5120))[0]


def _piece(number: int) -> np.ndarray:
    rng = np.random.default_rng(number)
    middle = draw_slide(*PATTERNS[number], seed=number, size=(2880, 2880))[0][480:-480, 480:-480]
    grain = cv2.resize(rng.normal(0, GRAIN, (BLOCK // 2, BLOCK // 2, 3)).astype(np.float32), (BLOCK, BLOCK))
    return cv2.add(cv2.resize(middle, (BLOCK, BLOCK)), grain, dtype=cv2.CV_8U)


def _write_large(path: Path, codec: str) -> None:
    if path.exists():
        return
    side, compression, encode = CODECS[codec]
    pieces = [np.full((BLOCK, BLOCK, 3), GLASS, np.uint8), *map(_piece, range(len(PATTERNS)))]
    y, x = np.meshgrid(np.linspace(-1, 1, BLOCK_ROWS), np.linspace(-1.01, 1, BLOCK_COLUMNS), indexing="ij")
    radius = np.hypot(x, y)
    layout = np.random.default_rng(0).integers(1, len(pieces), radius.shape)
    layout[radius > np.quantile(radius, TISSUE_SHARE)] = 0

    partial = path.with_name(f".{path.name}")
    with tifffile.TiffWriter(partial, bigtiff=True) as tiff:
        for downsample in (1, 4, 16):
            block = BLOCK // downsample
            height, width = BLOCK_ROWS * block, BLOCK_COLUMNS * block
            shrunk = [cv2.resize(piece, (block, block), interpolation=cv2.INTER_AREA) for piece in pieces]
            tile_at = _tile_maker(shrunk, layout, side, encode)
            tiff.write(
                (tile_at(top, left) for top in range(0, height, side) for left in range(0, width, side)),
                shape=(height, width, 3),
                dtype="uint8",
                tile=(side, side),
                compression=compression,
                compressionargs={"outcolorspace": "RGB"} if codec == "jpeg" else None,
                photometric="rgb",
                metadata=None,
                description=f"Aperio-style generated slide\n{width}x{height}|AppMag = 40|MPP = {MPP}",
            )
    partial.replace(path)


def _tile_maker(
    pieces: list[np.ndarray], layout: np.ndarray, side: int, encode: Callable[[np.ndarray], bytes]
) -> Callable[[int, int], bytes]:
    """Tiles that show the same pixels are encoded once."""
    block, padded = len(pieces[0]), np.pad(layout, (0, 2))

    @functools.cache
    def encoded(corner: tuple[tuple[int, ...], ...], y: int, x: int) -> bytes:
        rows = [np.hstack([pieces[piece][: y + side, : x + side] for piece in row]) for row in corner]
        return encode(np.ascontiguousarray(np.vstack(rows)[y : y + side, x : x + side]))

    def tile_at(top: int, left: int) -> bytes:
        rows, columns = (slice(start // block, (start + side - 1) // block + 1) for start in (top, left))
        corner = padded[rows, columns]
        if not corner.any():
            return encoded(((0,) * 2,) * 2, 0, 0)
        return encoded(tuple(map(tuple, corner.tolist())), top % block, left % block)

    return tile_at
