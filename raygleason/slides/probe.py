"""What a slide's header, and a glance at its smallest level, tell before any heavy work."""

from dataclasses import dataclass

from raygleason.config import Config
from raygleason.errors import SlideError
from raygleason.slides.discovery import SlideFile
from raygleason.slides.opening import NeedsStaging, fingerprint, open_slide
from raygleason.slides.overview import read_overview
from raygleason.slides.scale import resolve_scale
from raygleason.slides.tissue import require_brightfield
from raygleason.slides.watchdog import watchdog

GLANCE_PIXELS = 1_000_000
HEADER_SECONDS = 60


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
    try:
        with watchdog(min(HEADER_SECONDS, config.slides.stall_seconds)), open_slide(file) as slide:
            format, smallest = slide.format, slide.levels[-1]
            if smallest.width * smallest.height <= GLANCE_PIXELS:
                require_brightfield(read_overview(slide, smallest.downsample).pixels)
            scale = resolve_scale(slide, config.tiling.mpp, table_mpp, config.slides.mpp)
            return Probe(reason=scale.note, format=format, mpp=scale.mpp, fingerprint=fingerprint(file))
    except NeedsStaging:
        return Probe(reason="It is opened when a worker has copied it.", fingerprint=fingerprint(file))
    except SlideError as error:
        return Probe(error.status, str(error), format)
