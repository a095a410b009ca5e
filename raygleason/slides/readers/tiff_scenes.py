"""Which of a TIFF's images are scans in their own right, and not a label, an overview or a shrunken copy."""

import math
import re
from typing import Any

from raygleason.messages.errors import SlideError
from raygleason.slides.readers.tiff_images import TiffImage

MACRO_SUBFILE_TYPE = 9
PHOTOGRAPH_NAME = re.compile(r"(.*[-_ .\[])?(label|macro|thumbnail|overview|preview)([-_ ]image)?\]?", re.IGNORECASE)
OVERVIEW_COARSENESS = 5  # a 10x scan beside a 40x is still a scan


def is_photograph(image: TiffImage) -> bool:
    page = image.page
    described = re.search(r"^(label|macro)\b", page.description[:200], re.IGNORECASE | re.MULTILINE)
    # The Aperio GT450 gives its label and macro images no description.
    flagged = page.subfiletype == MACRO_SUBFILE_TYPE or (page.is_reduced and not page.is_tiled)
    return bool(described or flagged or PHOTOGRAPH_NAME.fullmatch(image.name))


def scenes_among(images: list[TiffImage]) -> list[TiffImage]:
    largest = max(images, key=lambda image: image.area)
    if largest.page.is_svs:  # its further pages of full size are focal planes
        return [largest]
    scans = [image for image in images if _is_scanned_like(image, largest)]
    return [image for image in scans if image is largest or not any(_is_copy(image, other) for other in scans)]


def choose_scene(scenes: list[TiffImage], wanted: int | None) -> TiffImage:
    """Scenes can be different specimens, and each has coordinates of its own, so they are never joined."""
    if len(scenes) == 1:
        return scenes[0]
    if wanted is None or wanted >= len(scenes):
        raise SlideError(
            f"It holds {len(scenes)} scenes. Choose one with --set slides.scene=N, from 0 to {len(scenes) - 1}, "
            "or export each scene as a file of its own."
        )
    return scenes[wanted]


def has_shape_of(page: Any, base: Any) -> bool:
    """It is smaller, in the same proportions."""
    height = base.imagelength * page.imagewidth / base.imagewidth
    same_shape = abs(page.imagelength - height) <= 1 + base.imagelength / base.imagewidth
    return page.imagewidth < base.imagewidth and same_shape


def _is_scanned_like(image: TiffImage, largest: TiffImage) -> bool:
    page, base, mpp, base_mpp = image.page, largest.page, image.mpp(), largest.mpp()
    if page.is_reduced > base.is_reduced:
        return False
    if image.pixels and mpp and base_mpp:
        return mpp < base_mpp * OVERVIEW_COARSENESS
    # A picture of the glass that is not named as one is small, and has no scale or no tiles where the scan has them.
    unlike = bool(base_mpp and not mpp) or page.is_tiled < base.is_tiled
    return not unlike or image.area > largest.area / 2


def _is_copy(image: TiffImage, other: TiffImage) -> bool:
    if not has_shape_of(image.page, other.page):
        return False
    width, other_width, mpp, other_mpp = image.page.imagewidth, other.page.imagewidth, image.mpp(), other.mpp()
    covers_it = bool(mpp and other_mpp and math.isclose(mpp * width, other_mpp * other_width, rel_tol=0.05))
    # Only OME's scales are believed, since many writers repeat one resolution tag on every level.
    if image.pixels and mpp and other_mpp:
        return covers_it
    return covers_it or abs(other_width / round(other_width / width) - width) <= 1
