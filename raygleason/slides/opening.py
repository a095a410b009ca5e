"""The right reader for a slide file, wherever the file is."""

import contextlib
import hashlib
import io
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any

import tifffile
from pyarrow import fs

from raygleason.errors import RaygleasonError, SlideError
from raygleason.listing import has_unreadable_name
from raygleason.slides.discovery import INDEXES, UNFINISHED, UNREADABLE, SlideFile
from raygleason.slides.image_slide import DECODERS, ImageSlide
from raygleason.slides.openslide_slide import OpenSlideSlide
from raygleason.slides.slide import Slide
from raygleason.slides.tiff_layout import CUT_SHORT, needs_openslide
from raygleason.slides.tiff_slide import open_tiff
from raygleason.slides.watchdog import beat
from raygleason.storage import digest

MAX_SIDE_PIXELS = 1_000_000
MAX_PIXELS = 200_000_000_000
FINGERPRINT_BLOCKS, FINGERPRINT_BLOCK_BYTES = 8, 1 << 15

# What tifffile logs about a broken file, the slide's own error says better.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


class NeedsStaging(Exception):
    """Only OpenSlide reads this remote file, and only from a local copy."""


@contextlib.contextmanager
def open_slide(file: SlideFile, staging_gb: float | None = None) -> Iterator[Slide]:
    """Any fault in the block is the slide's, and leaves as a SlideError."""
    _require_openable(file)
    try:
        with contextlib.ExitStack() as stack:
            slide = _open(file, staging_gb, stack)
            width, height = slide.levels[0].width, slide.levels[0].height
            if max(width, height) > MAX_SIDE_PIXELS or width * height > MAX_PIXELS:
                raise SlideError(
                    f"Its {width:,} x {height:,} pixels are over the limit of {MAX_SIDE_PIXELS:,} a side and "
                    f"{MAX_PIXELS:,} in all. Crop it to the tissue."
                )
            yield slide
    except (RaygleasonError, NeedsStaging):
        raise
    except PermissionError as error:
        raise SlideError("You do not have permission to read it. Ask its owner for access.") from error
    except FileNotFoundError as error:
        raise SlideError("It was moved or deleted after the command began. Put it back, and run again.") from error
    except Exception as error:  # decoders raise every kind of error on a broken file
        if isinstance(error, OSError) and not file.location.is_local:
            raise SlideError(f"Reading it from storage failed ({error}). Check the network, and run again.") from error
        raise SlideError(
            f"It cannot be read as a slide ({str(error) or type(error).__name__}). "
            "The file may be cut short or damaged: copy or download it again."
        ) from error


def fingerprint(file: SlideFile) -> str:
    """A hash of blocks spread over the content, which a copy or a new name leaves as it is."""
    location, size = max(file.parts, key=lambda part: part[1])
    hashed = hashlib.sha256(str(size).encode())
    with location.open() as stream:
        for block in range(FINGERPRINT_BLOCKS):
            stream.seek(max(size - FINGERPRINT_BLOCK_BYTES, 0) * block // (FINGERPRINT_BLOCKS - 1))
            hashed.update(stream.read(FINGERPRINT_BLOCK_BYTES))
    return hashed.hexdigest()[:32]


def _require_openable(file: SlideFile) -> None:
    location = file.location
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


def _open(file: SlideFile, staging_gb: float | None, stack: contextlib.ExitStack) -> Slide:
    location = file.location
    stream: Any = stack.enter_context(location.open())
    signature = stream.read(2)
    stream.seek(0)
    if len(file.parts) == 1 and location.suffix != ".dcm":
        buffered = io.BufferedReader(stream, buffer_size=1 << 16)
        stack.callback(buffered.close)
        if signature in DECODERS:
            return ImageSlide.open(buffered, signature)
        if signature in (b"II", b"MM") and location.suffix != ".ndpi":
            tiff = stack.enter_context(tifffile.TiffFile(buffered, name=location.name))
            if not tiff.pages:
                raise SlideError(CUT_SHORT)
            if not needs_openslide(tiff):
                return open_tiff(tiff, stream.read_at, file.size, remote=not location.is_local)
    if location.is_local:
        return OpenSlideSlide(location.path)
    if staging_gb is None:
        raise NeedsStaging
    return OpenSlideSlide(stack.enter_context(_staged(file, staging_gb)))


@contextlib.contextmanager
def _staged(file: SlideFile, limit_gb: float) -> Iterator[str]:
    """A reader holds one local copy at a time."""
    if file.size > limit_gb * 1e9:
        raise SlideError(f"Its local copy would take {file.size / 1e9:.1f} GB. Raise slides.cache_gb.")
    # Named after the slide, so that a retry clears what a crash left.
    folder = os.path.join(tempfile.gettempdir(), f"raygleason-{os.getuid()}-{digest(file)}")
    shutil.rmtree(folder, ignore_errors=True)
    os.mkdir(folder, 0o700)
    try:
        for part, _ in file.parts:
            target = os.path.join(folder, os.path.relpath(part.path, file.location.parent.path))
            os.makedirs(os.path.dirname(target), exist_ok=True)
            _copy(part.filesystem, part.path, target)
        yield os.path.join(folder, file.location.name)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _copy(filesystem: fs.FileSystem, source: str, target: str) -> None:
    try:
        with filesystem.open_input_file(source) as stream, open(target, "wb") as copy:
            while chunk := stream.read(1 << 25):
                copy.write(chunk)
                beat()
    except OSError as error:
        raise SlideError(f"It could not be copied to {target}: {error}. Free space there, or set TMPDIR.") from error
