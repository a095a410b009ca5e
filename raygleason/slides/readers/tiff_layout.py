"""Which of a TIFF's pages are the scan, and whether the file holds them whole."""

import itertools
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
import tifffile

from raygleason.messages.errors import SlideError, SlideSkipped
from raygleason.slides.readers.tiff_images import TiffImage, images_of
from raygleason.slides.readers.tiff_scenes import choose_scene, has_shape_of, is_photograph, scenes_among

MAX_PAGES = 256
DESCRIPTION_TAG = 270
CUT_SHORT = "The file is cut short. Copy or download it again."
NOT_RGB = "It is not an RGB image: it may be a fluorescence or grey scan. Use the brightfield H&E scan."


@dataclass(frozen=True)
class Pyramid:
    """A scan and its shrunken copies, each as one RGB page or three of one channel. `scene` is None if it is alone."""

    image: TiffImage
    levels: list[list[Any]]
    scene: int | None


def needs_openslide(tiff: tifffile.TiffFile) -> bool:
    """These vendors' tiles overlap, are padded or are placed by metadata."""
    page = tiff.pages.first
    ventana = page.is_bif or "iScan" in str(page.tags.valueof("XMP", ""))
    return page.is_ndpi or page.is_philips or page.is_scn or ventana or page.software.startswith("MedScan")


def pyramid(tiff: tifffile.TiffFile, size: int, scene: int | None) -> Pyramid:
    pages: list[Any] = [page.aspage() for page in itertools.islice(tiff.pages, MAX_PAGES)]
    if _is_cut_short(tiff, pages, size):
        raise SlideError(CUT_SHORT)
    images = images_of(tiff, pages)
    # The photograph of the glass can have more pixels than a small scan.
    photographs = [image for image in images if is_photograph(image)]
    images = [image for image in images if image not in photographs] or images
    largest = max(images, key=lambda image: image.area)
    if largest.page.photometric == tifffile.PHOTOMETRIC.PALETTE:
        raise SlideSkipped("It is an indexed-colour picture, such as an annotation mask, and no H&E image.")
    channel_levels = _channel_levels(tiff) if any(image.page.samplesperpixel == 1 for image in images) else {}
    images = [image for image in images if _is_rgb(image, image.page.offset in channel_levels)]
    if largest not in images:
        raise SlideError(NOT_RGB)

    scenes = scenes_among(images)
    image = choose_scene(scenes, scene)
    if len(scenes) > 1:  # each is followed by its own levels
        starts = {each.page.offset for each in scenes}
        pages = list(itertools.takewhile(lambda page: page.offset not in starts, pages[image.page.index + 1 :]))
    pages = [page for page in pages if all(page.offset != each.page.offset for each in photographs)]
    levels = channel_levels.get(image.page.offset) or [[page] for page in _levels(image.page, pages)]
    return Pyramid(image, levels, scene if len(scenes) > 1 else None)


def _is_rgb(image: TiffImage, has_three_pages: bool) -> bool:
    page = image.page
    has_three_colours = has_three_pages or page.samplesperpixel in (3, 4)
    cmyk = page.photometric == tifffile.PHOTOMETRIC.SEPARATED
    return has_three_colours and page.dtype in (np.uint8, np.uint16) and not cmyk and not image.is_fluorescence


def _channel_levels(tiff: tifffile.TiffFile) -> dict[int, list[list[Any]]]:
    """The levels of each image that has a page for each of three channels, by the offset of its first page."""
    return {
        series.keyframe.offset: [list(level.pages) for level in series.levels]
        for series in tiff.series
        if series.shape[:-2] == (3,) and all(page is not None and page.parent is tiff for page in series.pages)
    }


def _levels(base: Any, pages: list[Any]) -> list[Any]:
    # Where the scan lists its own levels, the file's other images are something else.
    others = [page.aspage() for page in base.pages] if base.subifds else pages
    levels = [base]
    for page in sorted(others, key=lambda page: -page.imagewidth):
        alike = page.is_tiled and page.samplesperpixel == base.samplesperpixel and has_shape_of(page, base)
        if alike and page.imagewidth < levels[-1].imagewidth:
            levels.append(page)
    return levels


def _is_cut_short(tiff: tifffile.TiffFile, pages: list[Any], size: int) -> bool:
    """tifffile passes over pages and tags that lie beyond the end, so the links to them are read here."""
    form, file = tiff.tiff, tiff.filehandle
    for page in pages:
        if not len(page.dataoffsets) or len(page.dataoffsets) != len(page.databytecounts):
            return True
        last_bytes = page.databytecounts[-1]  # a tile of zero length may have any offset
        ends = [last_bytes and page.dataoffsets[-1] + last_bytes, *(offset + 1 for offset in page.subifds or ())]
        file.seek(page.offset)
        [tags] = struct.unpack(form.tagnoformat, file.read(form.tagnosize))
        for code, _, length, value in struct.iter_unpack(form.tagheaderformat, file.read(tags * form.tagsize)):
            if code == DESCRIPTION_TAG and length > form.offsetsize:  # OME writes it last, and it holds the scale
                ends.append(struct.unpack(form.offsetformat, value)[0] + length)
        if max(ends) > size:
            return True
    [next_page] = struct.unpack(form.offsetformat, file.read(form.offsetsize))
    return len(pages) < MAX_PAGES and next_page > max(page.offset for page in pages)
