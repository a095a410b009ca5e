"""Find pen, margin ink, coverslip edges and black fill: whatever absorbs light as no H&E stain does.

Haematoxylin and eosin both absorb green the most. Optical densities add up, so the ratios of red and of blue
density to green say which dyes are present, however thick the section or faded the stain.
"""

from typing import NamedTuple

import cv2
import numpy as np

from raygleason.slides.strokes import disc, find_strokes

INK_MPP = 24.0  # several cells to a pixel, so that one nucleus or red cell is never judged alone
DENSITY_STEPS = 64  # uint8 steps to one unit of optical density (natural logarithm)

# Optical densities
NOISE_DENSITY = 0.07
VISIBLE_DENSITY = 0.25
STROKE_DENSITY = 0.35  # the least that a pen adds to the tissue under it
OPAQUE_DENSITY = 1.25  # in both red and blue
SATURATED_DENSITY = 2.3  # in red, of which even packed nuclei let some through

# Shares of the green density
HAEMATOXYLIN_RED = 0.93  # the pure dye: more than this is blue or green ink
TISSUE_RED_RANGE = (0.6, 0.85)  # usual tissue above the first has a blue cast, which is forgiven up to the second
GREY_RED_AND_BLUE = 0.7  # their mean, which is 1 for black ink and 0.67 for pure haematoxylin
SCARLET_BLUE_OVER_RED = 0.5  # their difference: eosin is pink because it lets blue through, and red ink does not
UNUSUAL_SHIFT = 0.1  # from the slide's usual tissue

LEAST_PLAIN_SHARE = 0.1  # of a stroke, which must be plainly ink for the rest to be believed
THINNEST_STROKE_UM = 70
PEN_UM = 150  # dust and the dye on a specimen's edge are thinner
FRINGE_UM = 300
MARGIN_UM = 48


class Density(NamedTuple):
    red: np.ndarray
    green: np.ndarray
    blue: np.ndarray


def find_ink(density: np.ndarray, mpp: float) -> tuple[np.ndarray, np.ndarray]:
    """Uint8 masks with a margin, of all ink and of what is as broad as pen, from RGB densities in `DENSITY_STEPS`."""
    height, width = density.shape[:2]
    shrink = max(1, round(INK_MPP / mpp))
    # OpenCV averages much faster over whole blocks.
    padded = cv2.copyMakeBorder(density, 0, -height % shrink, 0, -width % shrink, cv2.BORDER_REPLICATE)
    coarse = cv2.resize(padded, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    pixels = Density(*(channel * np.float32(1 / DENSITY_STEPS) for channel in cv2.split(coarse)))
    mpp *= shrink

    usual = _usual_tissue(pixels)
    ink = _plain_ink(pixels, usual, mpp)
    if ink.any():
        # Thin ink over tissue can pass for stain, so it is believed only where it adjoins ink that cannot.
        ink = _with_fringe(_with_strokes(ink, pixels, usual, mpp), pixels, usual, mpp)
    ink = ink | find_strokes(cv2.merge(pixels), ink, mpp)
    pen = cv2.dilate(cv2.morphologyEx(ink, cv2.MORPH_OPEN, disc(PEN_UM / 2 / mpp)), disc(PEN_UM / 2 / mpp)) & ink

    def with_margin(mask: np.ndarray) -> np.ndarray:
        mask = cv2.dilate(mask, disc(MARGIN_UM / mpp))
        return cv2.resize(mask, padded.shape[1::-1], interpolation=cv2.INTER_NEAREST)[:height, :width]

    return with_margin(ink), with_margin(pen)


def _usual_tissue(pixels: Density) -> Density:
    """The median density of what absorbs green the most."""
    red, green, blue = sample = [channel[::2, ::2] for channel in pixels]
    stained = green > np.maximum(red, blue) + NOISE_DENSITY
    if not stained.any():
        return Density(*np.array([0.3, 0.6, 0.3], np.float32))
    return Density(*(np.median(channel[stained]) for channel in sample))


def _blue_cast(usual: Density) -> float:
    return float(np.clip(usual.red / usual.green, *TISSUE_RED_RANGE)) - TISSUE_RED_RANGE[0]


def _plain_ink(pixels: Density, usual: Density, mpp: float) -> np.ndarray:
    """Where the densities are no mixture of haematoxylin and eosin."""
    red, green, blue = pixels
    uncast_red = red - _blue_cast(usual) * green
    blue_or_green = uncast_red > HAEMATOXYLIN_RED * green + NOISE_DENSITY
    grey_or_brown = (uncast_red + blue) / 2 > GREY_RED_AND_BLUE * green + NOISE_DENSITY
    opaque = (np.minimum(red, blue) > OPAQUE_DENSITY) | (red > SATURATED_DENSITY)
    # Blood is scarlet too, but most vessels are thinner than a pen.
    scarlet = _wide(blue - red > SCARLET_BLUE_OVER_RED * green + NOISE_DENSITY, mpp)
    visible = np.maximum(red, blue) > VISIBLE_DENSITY
    return visible & (blue_or_green | grey_or_brown | opaque) | scarlet


def _with_strokes(ink: np.ndarray, pixels: Density, usual: Density, mpp: float) -> np.ndarray:
    """Follow a stroke as far as it makes the tissue darker, in any colour but the purple of dense tumour."""
    red, green, blue = pixels
    greyer = blue > (usual.blue / usual.green + UNUSUAL_SHIFT) * green
    redder = red < (usual.red / usual.green - UNUSUAL_SHIFT) * green
    bluer = red > (HAEMATOXYLIN_RED + _blue_cast(usual) - UNUSUAL_SHIFT) * green
    darker = green > usual.green + STROKE_DENSITY
    count, strokes = cv2.connectedComponents(_wide(darker & (greyer | redder | bluer) | ink, mpp) | ink)
    believed = np.bincount(strokes[ink > 0], minlength=count) >= LEAST_PLAIN_SHARE * np.bincount(strokes.ravel())
    believed[0] = False
    return believed.view(np.uint8)[strokes] | ink


def _with_fringe(ink: np.ndarray, pixels: Density, usual: Density, mpp: float) -> np.ndarray:
    """Spread a short way into any unusual colour: a pen lies on the coverslip, out of focus."""
    red, green, blue = pixels
    more_red = red > (usual.red / usual.green + UNUSUAL_SHIFT) * green + NOISE_DENSITY
    more_blue = blue > (usual.blue / usual.green + UNUSUAL_SHIFT) * green + NOISE_DENSITY / 2
    nearly_scarlet = blue - red > (SCARLET_BLUE_OVER_RED - UNUSUAL_SHIFT) * green + NOISE_DENSITY / 2
    reachable = ink | more_red | more_blue | nearly_scarlet
    strokes = _wide(ink, mpp)  # dust and pigment have no fringe
    for _ in range(round(FRINGE_UM / mpp)):
        strokes = cv2.dilate(strokes, disc(1)) & reachable
    return strokes | ink


def _wide(mask: np.ndarray, mpp: float) -> np.ndarray:
    """The parts of a mask that are as wide as a pen, as uint8."""
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, disc(THINNEST_STROKE_UM / 2 / mpp))
