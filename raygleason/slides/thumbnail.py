"""A quick look at whether a slide shows H&E at all."""

import numpy as np

from raygleason.messages.errors import SlideError
from raygleason.slides.overview import read_overview
from raygleason.slides.slide import Slide
from raygleason.slides.tissue import require_brightfield

THUMBNAIL_PIXELS = 1_000_000
LARGE_THUMBNAIL_PIXELS = 16_000_000
SAMPLES_A_SIDE, SAMPLE_SIDE_PIXELS = 16, 64


def check_thumbnail(slide: Slide) -> bool:
    """Refuse what is plainly no H&E. Says whether the slide has a level that is small enough to tell."""
    small = [level for level in slide.levels if level.width * level.height <= LARGE_THUMBNAIL_PIXELS]
    if not small or small[-1].width * small[-1].height > THUMBNAIL_PIXELS:
        return False
    try:
        require_brightfield(read_overview(slide, small[-1].downsample).pixels)
    except SlideError as error:
        if error.status == "skipped" or len(small) == 1:
            raise
        # A thin or faded biopsy can vanish from the top of a deep pyramid.
        require_brightfield(read_overview(slide, small[0].downsample).pixels)
    return True


def scattered_sample(slide: Slide) -> np.ndarray:
    """Small squares from all over the smallest level, as one image."""
    level, side = slide.levels[-1], SAMPLE_SIDE_PIXELS
    xs, ys = (
        np.linspace(0, max(0, length - side), SAMPLES_A_SIDE, dtype=int) for length in (level.width, level.height)
    )
    corners = np.array([(x, y) for y in ys for x in xs])
    return np.vstack([region.pixels for region in slide.regions(len(slide.levels) - 1, corners, side)])
