"""Slide files as scanners and converters write them, and short ways to read them back."""

import functools
from types import SimpleNamespace

import cv2
import imagecodecs
import numpy as np
import pydicom
import tifffile
from PIL import Image

from raygleason.config.loading import load_config
from raygleason.slides.blue_ratio import blue_ratio
from raygleason.slides.discovery import find_slides
from raygleason.slides.generated import draw_slide
from raygleason.slides.patches import mask_slide, read_patches, select_positions, tissue_positions
from raygleason.slides.probe import probe
from raygleason.slides.readers.opening import open_slide
from raygleason.slides.selection import slide_rng
from raygleason.slides.tiling import Grid

TILE = 240  # Aperio's, which patches do not line up with
GLASS = 243


@functools.cache
def section():
    """Tissue on glass, at 0.5 µm/px."""
    return draw_slide(3, 4, 0, (1536, 2048))[0]


def tissue(height=768, width=1024):
    """Tissue from edge to edge."""
    middle = section()[512:1024, 768:1280]
    return np.pad(middle, [(0, height), (0, width), (0, 0)], "symmetric")[:height, :width].copy()


def shrunk(image, factor):
    return cv2.resize(image, (image.shape[1] // factor, image.shape[0] // factor), interpolation=cv2.INTER_AREA)


def jpeg2000(tile):
    return imagecodecs.jpeg2k_encode(tile, level=40, codecformat="j2k", mct=False, reversible=False)


# name: TIFF compression, photometric interpretation, encoder
CODECS = {
    "rgb-jpeg": (7, "rgb", lambda tile: imagecodecs.jpeg8_encode(tile, 85, colorspace="RGB", outcolorspace="RGB")),
    "ycbcr-jpeg": (7, "ycbcr", lambda tile: imagecodecs.jpeg8_encode(tile, 85, subsampling="420")),
    "33003": (33003, "rgb", lambda tile: jpeg2000(np.asarray(Image.fromarray(tile).convert("YCbCr")))),
    "33005": (33005, "rgb", jpeg2000),
}


def tiles_of(image, side=TILE):
    padded = np.pad(image, [(0, -image.shape[0] % side), (0, -image.shape[1] % side), (0, 0)], "edge")
    rows, columns = (range(0, length, side) for length in padded.shape[:2])
    return [padded[y : y + side, x : x + side].copy() for y in rows for x in columns]


def write_level(tiff, tiles, shape, codec="rgb-jpeg", fields="|MPP = 0.5", side=TILE):
    compression, photometric, _ = CODECS[codec]
    tiff.write(
        iter(tiles),
        shape=shape,
        dtype="uint8",
        tile=(side, side),
        compression=compression,
        compressionargs={"outcolorspace": "RGB"} if codec == "rgb-jpeg" else None,
        photometric=photometric,
        metadata=None,
        description=f"Aperio Image Library\n{shape[1]}x{shape[0]}{fields}",
    )


def write_aperio(path, image=None, codec="rgb-jpeg", fields="|MPP = 0.5", downsamples=(1, 4, 16)):
    image = tissue() if image is None else image
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path) as tiff:
        for level in (shrunk(image, factor) for factor in downsamples):
            write_level(tiff, map(CODECS[codec][2], tiles_of(level)), level.shape, codec, fields)
    return path


def write_dicom_series(folder, image, downsamples=(1, 4), prefix="level"):
    folder.mkdir(exist_ok=True)
    series = pydicom.uid.generate_uid()
    for factor in downsamples:
        level, measures, shared, file = shrunk(image, factor), *(pydicom.Dataset() for _ in range(3))
        measures.PixelSpacing = [0.0005 * factor] * 2
        shared.PixelMeasuresSequence = [measures]
        file.set_pixel_data(np.stack(tiles_of(level, 128)), "RGB", 8)
        file.SOPClassUID, file.SeriesInstanceUID = pydicom.uid.VLWholeSlideMicroscopyImageStorage, series
        file.ImageType = ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]
        file.TotalPixelMatrixRows, file.TotalPixelMatrixColumns = level.shape[:2]
        file.DimensionOrganizationType, file.SharedFunctionalGroupsSequence = "TILED_FULL", [shared]
        file.save_as(folder / f"{prefix}-{factor}.dcm", enforce_file_format=True)


def overwrite_tile(path, level, index, how):
    with tifffile.TiffFile(path) as tiff:
        offset, length = tiff.pages[level].dataoffsets[index], tiff.pages[level].databytecounts[index]
    start, count = (length // 2, length // 4) if how.startswith("mid-scan") else (0, length)
    with path.open("r+b") as file:
        file.seek(offset + start)
        file.write(bytes(count) if how.endswith("zeros") else np.random.default_rng(0).bytes(count))


def sampled_config(**sections):
    """Patches at 0.5 µm/px selected by blue ratio, which takes every read path, with these sections changed."""
    changes = {f"{section}.{key}": value for section in sections for key, value in sections[section].items()}
    return load_config("graph", changes)


def opened(path):
    [file] = find_slides(path)
    return open_slide(file)


def probed(path, table_mpp=None, **settings):
    [file] = find_slides(path)
    return probe((file, table_mpp), sampled_config(**settings))


def patches_from(slide, mpp, config, threads=1):
    """What the embed step's first two stages find on an open slide, before colour normalisation."""
    grid = Grid.plan(slide, mpp, config.tiling)
    mask = mask_slide(slide, grid, mpp, threads)
    tissue = tissue_positions(slide, grid, mask, config.tiling, config.selection)
    selected, _ = select_positions(slide, grid, tissue, config.selection, slide_rng(config.seed, "slide"), threads)
    positions, pixels = read_patches(slide, grid, selected, threads)
    places = {"xy": grid.base_corners(positions), "tissue_xy": grid.base_corners(tissue), "side": grid.base_side}
    return SimpleNamespace(pixels=pixels, blue_ratios=np.array(list(map(blue_ratio, pixels))), **places, **vars(mask))


def patches_of(path, mpp=None, **settings):
    with opened(path) as slide:
        return patches_from(slide, mpp or slide.mpp, sampled_config(**settings))


def whole_level(slide, index=0):
    level = slide.levels[index]
    [region] = slide.regions(index, np.array([[0, 0]]), max(level.width, level.height))
    assert not region.damaged
    return region.pixels[: level.height, : level.width]


def difference(first, second):
    return np.abs(first.astype(int) - second)


def corners(xy):
    return set(map(tuple, xy.tolist()))


def write_leica(path, image, origin):
    """At 0.5 µm/px. Level 0 spans the whole glass, with the scan at `origin`; its photograph is pure green."""
    glass = [500 * (corner + side + 300) for corner, side in zip(origin, image.shape[1::-1], strict=True)]
    levels = [np.full((128, 128, 3), (0, 255, 0), np.uint8), image, shrunk(image, 4)]

    def described(pages, size, offset):
        sizes = [f'sizeX="{levels[page].shape[1]}" sizeY="{levels[page].shape[0]}"' for page in pages]
        dimensions = "".join(f'<dimension {each} r="{r}" ifd="{pages[r]}"/>' for r, each in enumerate(sizes))
        return (
            f'<image><device model="SCN400" version="1"/><pixels {sizes[0]}>{dimensions}</pixels>'
            f'<view sizeX="{size[0]}" sizeY="{size[1]}" offsetX="{offset[0]}" offsetY="{offset[1]}"/>'
            "<scanSettings><objectiveSettings><objective>20</objective></objectiveSettings><illuminationSettings>"
            "<illuminationSource>brightfield</illuminationSource></illuminationSettings></scanSettings></image>"
        )

    scan = described([1, 2], [500 * side for side in image.shape[1::-1]], [500 * corner for corner in origin])
    xml = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="{glass[0]}" sizeY="{glass[1]}">{described([0], glass, (0, 0))}{scan}</collection></scn>'
    )
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        scale = {"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}
        for level in levels:
            tiff.write(level, tile=(256, 256), compression="jpeg", metadata=None, description=xml, **scale)
    return path
