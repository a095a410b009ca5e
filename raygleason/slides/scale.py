"""A slide's µm per pixel, which is never guessed."""

from dataclasses import dataclass, replace

from raygleason.config.schema import BELIEVABLE_MPP
from raygleason.messages.errors import SlideError
from raygleason.slides.slide import Slide

SAME_SCALE = 0.05
MAX_UPSAMPLING = 1.25
MPP_AT_POWER_1 = 10.0


@dataclass(frozen=True)
class Scale:
    """`mpp` is for one unit of the slide's coordinates. `note` names any source but the file's own figure."""

    mpp: float
    note: str = ""


def resolve_scale(slide: Slide, wanted_mpp: float, table_mpp: float | None, fallback_mpp: float | None) -> Scale:
    """The label table speaks of this very slide, so it comes first. `--mpp` speaks of all, so it comes last."""
    own = slide.mpp if _believable(slide.mpp) else None
    from_power = MPP_AT_POWER_1 / slide.objective_power if slide.objective_power else None
    if table_mpp:
        differs = own and abs(table_mpp / own - 1) > SAME_SCALE
        scale = Scale(table_mpp, "Scale from the label table" + (f"; the file says {own:.3g}." if differs else "."))
    elif own and slide.mpp_y and abs(slide.mpp_y / own - 1) > SAME_SCALE:
        raise SlideError(
            f"Its pixels are not square ({own:.3g} by {slide.mpp_y:.3g} µm), which would distort the glands. "
            "Export it with square pixels or, if the file is wrong, give its scale in an mpp column of the label table."
        )
    elif own:
        scale = Scale(own)
    elif from_power and _believable(from_power):
        scale = Scale(from_power, f"Scale from the objective power, {slide.objective_power:g}x.")
    elif fallback_mpp:
        scale = Scale(fallback_mpp, "Scale from --mpp.")
    else:
        claim = f"Its scale of {slide.mpp:.3g} µm/px is not believable" if slide.mpp else "It gives no scanner's scale"
        raise SlideError(f"{claim}. Give the µm per pixel with --mpp, or in an mpp column of the label table.")
    if scale.mpp > wanted_mpp * MAX_UPSAMPLING:
        raise SlideError(
            f"It was scanned at {scale.mpp:.3g} µm/px, too coarse for the {wanted_mpp:g} µm/px asked for. "
            "Use a finer scan, or raise tiling.mpp."
        )
    return replace(scale, mpp=scale.mpp / slide.levels[0].downsample)


def _believable(mpp: float | None) -> bool:
    return mpp is not None and BELIEVABLE_MPP[0] <= mpp <= BELIEVABLE_MPP[1]
