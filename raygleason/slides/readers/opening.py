"""The right reader for a slide file, wherever the file is."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Iterator
from typing import Any

import tifffile
from pyarrow import fs

from raygleason.messages.errors import RaygleasonError, SlideError
from raygleason.slides.discovery import INDEXES, UNFINISHED, UNREADABLE, SlideFile
from raygleason.slides.readers.image import DECODERS, ImageSlide
from raygleason.slides.readers.tiff import open_tiff
from raygleason.slides.readers.tiff_layout import CUT_SHORT, needs_openslide
from raygleason.slides.readers.vendor import OpenSlideSlide
from raygleason.slides.slide import Slide, as_slide_error
from raygleason.slides.watchdog import heartbeat
from raygleason.storage.listing import has_unreadable_name
from raygleason.storage.temporary import private_folder

MAX_SIDE_PIXELS = 1_000_000
MAX_PIXELS = 200_000_000_000
FINGERPRINT_BLOCKS, FINGERPRINT_BLOCK_BYTES = 8, 1 << 15

# What tifffile logs about a broken file, the slide's own error says better.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


class NeedsLocalCopy(RaygleasonError):
    """Only OpenSlide reads this remote file, and only from a local copy."""


@contextlib.contextmanager
def open_slide(file: SlideFile, max_copy_gb: float | None = None, scene: int | None = None) -> Iterator[Slide]:
    _require_openable(file)
    with contextlib.ExitStack() as stack:
        with as_slide_error(is_remote=not file.location.is_local):
            slide = _open(file, max_copy_gb, scene, stack)
        width, height = slide.levels[0].width, slide.levels[0].height
        if max(width, height) > MAX_SIDE_PIXELS or width * height > MAX_PIXELS:
            raise SlideError(
                f"Its {width:,} x {height:,} pixels are over the limit of {MAX_SIDE_PIXELS:,} a side and "
                f"{MAX_PIXELS:,} in all. Crop it to the tissue."
            )
        yield slide


def fingerprint(file: SlideFile, scene: int | None = None) -> str:
    """A hash of blocks spread over the content, which a copy or a new name leaves as it is. Scenes differ."""
    location, size = max(file.parts, key=lambda part: part[1])
    hashed = hashlib.sha256((f"{size} {scene}" if scene else str(size)).encode())
    with as_slide_error(is_remote=not location.is_local), location.open() as stream:
        for block in range(FINGERPRINT_BLOCKS):
            stream.seek(max(size - FINGERPRINT_BLOCK_BYTES, 0) * block // (FINGERPRINT_BLOCKS - 1))
            hashed.update(stream.read(FINGERPRINT_BLOCK_BYTES))
    return hashed.hexdigest()[:32]


def _require_openable(file: SlideFile) -> None:
    location = file.location
    if file.is_zarr:
        raise SlideError(
            "The OME-Zarr format cannot be read. Convert the slide to OME-TIFF, or use the scanner's file."
        )
    if location.suffix in UNFINISHED:
        raise SlideError("Its download has not finished. Download it again.")
    if location.suffix in UNREADABLE:
        raise SlideError(f"The {location.suffix} format cannot be read. Export the slide as SVS or OME-TIFF.")
    if has_unreadable_name(location):
        raise SlideError("Its name, or its folder's, has letters in an old encoding (not UTF-8). Rename it.")
    if not file.size:
        raise SlideError("The file is empty, or is a link to nothing. Copy or download it again.")
    # A MIRAX index is itself a JPEG thumbnail, and must not pass for the scan.
    if location.suffix in INDEXES and len(file.parts) == 1:
        rest = f"the folder {location.stem}" if location.suffix == ".mrxs" else "the files whose names begin alike"
        raise SlideError(f"This file is only an index, and its pixels are missing. Copy {rest} along with it.")


def _open(file: SlideFile, max_copy_gb: float | None, scene: int | None, stack: contextlib.ExitStack) -> Slide:
    if file.tiles is not None:
        from raygleason.slides.readers.mosaic import MosaicSlide  # SciPy would slow every reader's start

        return MosaicSlide(file)
    location = file.location
    buffered: Any = stack.enter_context(location.open_buffered())
    if len(file.parts) == 1 and location.suffix != ".dcm":
        signature = buffered.peek(2)[:2]
        if signature in DECODERS:
            return ImageSlide.open(buffered, signature)
        if signature in (b"II", b"MM") and location.suffix != ".ndpi":
            tiff = stack.enter_context(tifffile.TiffFile(buffered, name=location.name))
            if not tiff.pages:
                raise SlideError(CUT_SHORT)
            if not needs_openslide(tiff):
                return open_tiff(tiff, buffered.raw.read_at, file.size, not location.is_local, scene)
    if location.is_local:
        return OpenSlideSlide(location.path)
    if max_copy_gb is None:
        raise NeedsLocalCopy
    if file.size > max_copy_gb * 1e9:
        raise SlideError(f"Its local copy would take {file.size / 1e9:.1f} GB. Raise slides.cache_gb.")
    folder = stack.enter_context(private_folder())
    for part, _ in file.parts:
        target = folder / os.path.relpath(part.path, location.parent.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        _copy(part.filesystem, part.path, str(target))
    slide = OpenSlideSlide(str(folder / location.name))
    slide.is_slow_to_open = True
    return slide


def _copy(filesystem: fs.FileSystem, source: str, target: str) -> None:
    try:
        with filesystem.open_input_file(source) as stream, open(target, "wb") as copy:
            while chunk := stream.read(1 << 25):
                copy.write(chunk)
                heartbeat()
    except OSError as error:
        raise SlideError(f"It could not be copied to {target}: {error}. Free space there, or set TMPDIR.") from error
