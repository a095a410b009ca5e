"""Find pen, margin ink, coverslip edges and black fill: whatever absorbs light as no H&E stain does.

Haematoxylin and eosin both absorb green the most. Optical densities add up, so the ratios of red and of blue
density to green say which dyes are present, however thick the section or faded the stain.
"""

import cv2
import numpy as np

INK_MPP = 24.0  # several cells to a pixel, so that one nucleus or red cell is never judged alone
DENSITY_STEPS = 64  # uint8 steps to one unit of optical density (natural logarithm)

# Optical densities
NOISE_DENSITY = 0.07
VISIBLE_DENSITY = 0.25
OPAQUE_DENSITY = 1.25  # in the channel that lets the most light through
SATURATED_DENSITY = 2.3  # in red, which even packed nuclei let through

# Shares of the green density
HAEMATOXYLIN_RED = 0.93  # the pure dye: more than this is blue or green ink
GREY_RED_AND_BLUE = 0.7  # their mean, which is 1 for black ink and 0.67 for pure haematoxylin
SCARLET_BLUE_OVER_RED = 0.5  # their difference: eosin is pink because it lets blue through, and red ink does not
FRINGE_SHIFT = 0.12  # from this slide's usual ratios

FRINGE_UM = 300
MARGIN_UM = 48


def find_ink(density: np.ndarray, mpp: float) -> np.ndarray:
    """A uint8 mask of ink with a margin, from an RGB image of optical density in `DENSITY_STEPS`."""
    height, width = density.shape[:2]
    shrink = max(1, round(INK_MPP / mpp))
    # OpenCV averages much faster over whole blocks.
    padded = cv2.copyMakeBorder(density, 0, -height % shrink, 0, -width % shrink, cv2.BORDER_REPLICATE)
    coarse = cv2.resize(padded, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    red, green, blue = (channel * np.float32(1 / DENSITY_STEPS) for channel in cv2.split(coarse))

    visible = np.maximum(np.maximum(red, green), blue) > VISIBLE_DENSITY
    ink = visible & _is_no_stain(red, green, blue)
    if not ink.any():
        return np.zeros((height, width), np.uint8)

    # Thin ink over tissue can pass for stain, so it is believed only where it adjoins ink that cannot.
    reachable = (ink | _is_unusual(red, green, blue, among=visible & ~ink)).view(np.uint8)
    grown = ink.view(np.uint8)
    for _ in range(round(FRINGE_UM / (mpp * shrink))):
        grown = cv2.dilate(grown, disc(1)) & reachable
    grown = cv2.dilate(grown, disc(MARGIN_UM / (mpp * shrink)))
    return cv2.resize(grown, padded.shape[1::-1], interpolation=cv2.INTER_NEAREST)[:height, :width]


def disc(radius_px: float) -> np.ndarray:
    """A round structuring element, at least 3 px wide."""
    width = 2 * max(1, round(radius_px)) + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width))


def _is_no_stain(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> np.ndarray:
    """Where the densities are no mixture of haematoxylin and eosin."""
    blue_or_green = red > HAEMATOXYLIN_RED * green + NOISE_DENSITY
    grey_or_brown = (red + blue) / 2 > GREY_RED_AND_BLUE * green + NOISE_DENSITY
    scarlet = blue - red > SCARLET_BLUE_OVER_RED * green + NOISE_DENSITY
    opaque = (np.minimum(red, blue) > OPAQUE_DENSITY) | (red > SATURATED_DENSITY)
    return blue_or_green | grey_or_brown | scarlet | opaque


def _is_unusual(red: np.ndarray, green: np.ndarray, blue: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Where red or blue is absorbed more than in this slide's usual tissue."""
    if not among.any():
        return among
    usual_red, usual_green, usual_blue = (float(channel[among].mean()) for channel in (red, green, blue))
    more_red = red > (usual_red / usual_green + FRINGE_SHIFT) * green + NOISE_DENSITY
    more_blue = blue > (usual_blue / usual_green + FRINGE_SHIFT) * green + NOISE_DENSITY / 2
    return more_red | more_blue
