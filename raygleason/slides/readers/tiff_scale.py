"""What a TIFF's metadata says of its scale."""

import re
from typing import Any

from raygleason.slides.slide import number

MICRONS_PER_TAG_UNIT = {2: 25_400, 3: 10_000, 4: 1000, 5: 1}
MICRONS_PER_OME_UNIT = {"nm": 1e-3, "µm": 1, "μm": 1, "um": 1, "mm": 1e3, "cm": 1e4, "m": 1e6}
# A resolution tag coarser than this was written for a printer.
COARSEST_TAG_MPP = 10


def tiff_mpp(page: Any, ome_pixels: dict[str, str], axis: str) -> float | None:
    """A pixel's side in µm, along "X" or "Y"."""
    return aperio_field(page, "MPP") or _ome_mpp(ome_pixels, axis) or _tag_mpp(page, axis)


def aperio_field(page: Any, name: str) -> float | None:
    found = re.search(rf"\|\s*{name}\s*=\s*([^|;]+)", page.description)
    return number(found[1]) if found else None


def _ome_mpp(pixels: dict[str, str], axis: str) -> float | None:
    size = number(pixels.get(f"PhysicalSize{axis}")) or 0
    return size * MICRONS_PER_OME_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0) or None


def _tag_mpp(page: Any, axis: str) -> float | None:
    unit, per_unit = MICRONS_PER_TAG_UNIT.get(page.resolutionunit), page.resolution["XY".index(axis)]
    if page.is_imagej and re.search(r"unit=(micron|um|µm|\\u00B5m)", page.description):
        unit = 1
    return unit / per_unit if unit and per_unit and unit / per_unit <= COARSEST_TAG_MPP else None
