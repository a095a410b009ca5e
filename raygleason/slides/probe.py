"""What a slide's header, and a look at its smallest level, tell before any heavy work."""

import re
from dataclasses import dataclass

from raygleason.config.schema import Config
from raygleason.messages.errors import SlideError
from raygleason.slides.discovery import SlideFile
from raygleason.slides.readers.opening import NeedsLocalCopy, fingerprint, open_slide
from raygleason.slides.scale import resolve_scale
from raygleason.slides.thumbnail import check_thumbnail, scattered_sample
from raygleason.slides.tiling import Grid
from raygleason.slides.tissue import require_brightfield
from raygleason.slides.watchdog import watchdog

HEADER_SECONDS = 60
MASK_NAME = re.compile(r"[-_. ]mask$", re.IGNORECASE)
MASK = "No H&E image: by its name and content it is an annotation mask. Keep masks in a folder of their own."


@dataclass(frozen=True)
class Probe:
    status: str = "ok"
    reason: str = ""
    format: str | None = None
    mpp: float | None = None
    fingerprint: str | None = None


def probe(slide_and_table_mpp: tuple[SlideFile, float | None], config: Config) -> Probe:
    """Run this in a worker process, which it ends if the decoder hangs."""
    (file, table_mpp), format = slide_and_table_mpp, None
    # An empty mask looks just like a scan made with the lamp off, so its name must decide.
    may_be_mask = bool(MASK_NAME.search(file.slide_id))
    try:
        seconds = min(HEADER_SECONDS, config.slides.stall_seconds)
        with watchdog(seconds), open_slide(file, scene=config.slides.scene) as slide:
            format = slide.format
            if not check_thumbnail(slide) and may_be_mask:
                require_brightfield(scattered_sample(slide))
            may_be_mask = False
            scale = resolve_scale(slide, config.tiling.mpp, table_mpp, config.slides.mpp)
            Grid.plan(slide, scale.mpp, config.tiling)
            return Probe(reason=scale.note, format=format, mpp=scale.mpp, fingerprint=fingerprint(file, slide.scene))
    except NeedsLocalCopy:
        return Probe(reason="It is opened when a worker has copied it.", fingerprint=fingerprint(file))
    except SlideError as error:
        return Probe("skipped", MASK, format) if may_be_mask else Probe(error.status, str(error), format)
