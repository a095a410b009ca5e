"""Which of a TIFF's pages are the scan, and whether the file holds them whole."""

import itertools
import re
import struct
from typing import Any

import numpy as np
import tifffile

from raygleason.messages.errors import SlideError, SlideSkipped

MAX_PAGES = 256
MACRO_SUBFILE_TYPE = 9
DESCRIPTION_TAG = 270
CUT_SHORT = "The file is cut short. Copy or download it again."


def needs_openslide(tiff: tifffile.TiffFile) -> bool:
    """These vendors' tiles overlap, are padded or are placed by metadata."""
    page = tiff.pages.first
    ventana = page.is_bif or "iScan" in str(page.tags.valueof("XMP", ""))
    return page.is_ndpi or page.is_philips or page.is_scn or ventana or page.software.startswith("MedScan")


def pyramid(tiff: tifffile.TiffFile, size: int) -> list[list[Any]]:
    """The scan and its shrunken copies, each as a list of pages."""
    pages: list[Any] = [page.aspage() for page in itertools.islice(tiff.pages, MAX_PAGES)]
    if _is_cut_short(tiff, pages, size):
        raise SlideError(CUT_SHORT)
    # The photograph of the glass can have more pixels than a small scan.
    pages = [page for page in pages if not _is_photograph(page)] or pages
    base = max(pages, key=lambda page: page.imagewidth * page.imagelength)
    if base.photometric == tifffile.PHOTOMETRIC.PALETTE:
        raise SlideSkipped("It is an indexed-colour picture, such as an annotation mask, and no H&E image.")
    if base.bitspersample == 8 and base.samplesperpixel == 1 and tiff.series[0].shape[:-2] == (3,):
        return [list(level.pages) for level in tiff.series[0].levels]
    cmyk = base.photometric == tifffile.PHOTOMETRIC.SEPARATED
    if base.samplesperpixel not in (3, 4) or base.dtype not in (np.uint8, np.uint16) or cmyk:
        raise SlideError("It is not an RGB image: it may be a fluorescence or grey scan. Use the brightfield H&E scan.")

    # Where the scan lists its own levels, the file's other images are something else.
    others = [page.aspage() for page in base.pages] if base.subifds else pages
    levels = [base]
    for page in sorted(others, key=lambda page: -page.imagewidth):
        height = base.imagelength * page.imagewidth / base.imagewidth
        same_shape = abs(page.imagelength - height) <= 1 + base.imagelength / base.imagewidth
        smaller = page.imagewidth < levels[-1].imagewidth
        if smaller and same_shape and page.is_tiled and page.samplesperpixel == base.samplesperpixel:
            levels.append(page)
    return [[page] for page in levels]


def _is_photograph(page: Any) -> bool:
    named = re.search(r"^(label|macro)\b", page.description[:200], re.IGNORECASE | re.MULTILINE)
    # The Aperio GT450 gives its label and macro images no description.
    return bool(named) or page.subfiletype == MACRO_SUBFILE_TYPE or (page.is_reduced and not page.is_tiled)


def _is_cut_short(tiff: tifffile.TiffFile, pages: list[Any], size: int) -> bool:
    """tifffile passes over pages and tags that lie beyond the end, so the links to them are read here."""
    form, file = tiff.tiff, tiff.filehandle
    for page in pages:
        if not len(page.dataoffsets) or len(page.dataoffsets) != len(page.databytecounts):
            return True
        ends = [page.dataoffsets[-1] + page.databytecounts[-1], *(offset + 1 for offset in page.subifds or ())]
        file.seek(page.offset)
        [tags] = struct.unpack(form.tagnoformat, file.read(form.tagnosize))
        for code, _, length, value in struct.iter_unpack(form.tagheaderformat, file.read(tags * form.tagsize)):
            if code == DESCRIPTION_TAG and length > form.offsetsize:  # OME writes it last, and it holds the scale
                ends.append(struct.unpack(form.offsetformat, value)[0] + length)
        if max(ends) > size:
            return True
    [next_page] = struct.unpack(form.offsetformat, file.read(form.offsetsize))
    return len(pages) < MAX_PAGES and next_page > max(page.offset for page in pages)
