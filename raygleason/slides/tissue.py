"""Tell tissue from glass and ink on a slide's overview."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from raygleason.messages.errors import SlideError, SlideSkipped
from raygleason.slides.ink import DENSITY_STEPS, disc, find_ink

MASK_MPP = 8.0  # the paper's 32x shrink of a 40x scan
SAMPLE_PIXELS = 40_000

# Levels, out of 255
FILL_LEVEL = 254  # from here up a pixel is a missing tile, or glass that the scanner has already made white
USUAL_GLASS_LEVEL = 245
DIMMEST_GLASS_LEVEL = 160
GLASS_TINT_LEVELS = 32
GLASS_ROUGHNESS_LEVELS = 4
HIGHEST_LABEL_LEVEL = 15  # an annotation mask holds class numbers
DARK_LEVEL = 40
PINKEST_GLASS_LEVELS = 8
FAINTEST_STAIN_LEVELS = 4

LEAST_GLASS_SHARE = 0.05
SMALL_SHARE = 0.1

# Otsu's threshold is held between these optical densities: alone, it splits bare glass or solid tissue in two.
STAIN_THRESHOLD_RANGE = (0.02, 0.07)
STAIN_STEPS = 256  # uint8 steps to one unit of optical density
MAGENTA = np.array([[0.5, -1, 0.5]])  # both dyes absorb green most; shadows and grey glass absorb all colours alike

CRACK_UM = 16
LARGEST_LUMEN_UM2 = 20_000  # 160 µm across
LARGEST_SPECK_UM2 = 4_000


@dataclass(frozen=True)
class Masks:
    """Boolean arrays of the overview's size. `ink` has a safety margin and no tissue, and `pen` is its broad part."""

    tissue: np.ndarray
    ink: np.ndarray
    pen: np.ndarray


def find_tissue(overview: np.ndarray, mpp: float) -> Masks:
    """Find the tissue and the ink in an RGB uint8 overview whose pixels are `mpp` µm wide."""
    density = _optical_density(overview)
    ink, pen = find_ink(density, mpp)
    stain = cv2.medianBlur(cv2.transform(density, -MAGENTA * STAIN_STEPS / DENSITY_STEPS), 3)
    stained = (stain > _stain_threshold(_sample(stain)[_sample(ink) == 0])) & (ink == 0)
    tissue = cv2.morphologyEx(stained.view(np.uint8), cv2.MORPH_CLOSE, disc(CRACK_UM / mpp))
    _tidy(tissue, mpp)
    return Masks(tissue=tissue > ink, ink=ink > 0, pen=pen > 0)


def require_brightfield(overview: np.ndarray) -> None:
    """Raise `SlideSkipped` for an annotation mask, and `SlideError` for a fluorescence scan or a blank slide."""
    # A sample can miss a tiny biopsy, so only the whole overview can refuse a slide.
    if _rejection(_sample(overview)) and (rejection := _rejection(overview)):
        raise rejection


def _rejection(image: np.ndarray) -> SlideError | None:
    dimmest, brightest = _channel_range(image)
    scanned = dimmest < FILL_LEVEL
    lit = scanned & (brightest > DARK_LEVEL)
    coloured = lit & (brightest - dimmest > GLASS_TINT_LEVELS)

    # Shrinking leaves a grey seam between a mask's black and the white of its missing tiles.
    labelled = (image[..., 0] > 0) & (image[..., 0] <= HIGHEST_LABEL_LEVEL) & (image[..., 1] == 0)
    if labelled.any() and not coloured.any() and _share(dimmest > 0, of=scanned) < SMALL_SHARE:
        return SlideSkipped(
            "no H&E image: the file holds class numbers on black, as an annotation mask does. "
            "Keep masks in a folder of their own."
        )

    # Glass and H&E let some of every colour through, where a fluorescent dye glows in one.
    has_dark_ground = _share(~lit, of=scanned) > SMALL_SHARE
    if has_dark_ground and coloured.any() and _share(dimmest > DARK_LEVEL, of=lit) < SMALL_SHARE:
        return SlideError(
            "the image glows on a dark ground, as a fluorescence scan does. Use a brightfield scan of an H&E section."
        )

    magenta = cv2.blur(cv2.transform(image, MAGENTA), (3, 3))
    glass_magenta = min(float(np.median(_sample(magenta))), PINKEST_GLASS_LEVELS)
    if magenta.max() < glass_magenta + FAINTEST_STAIN_LEVELS:
        return SlideError(
            "the slide is blank: nothing on it has the colour of H&E. "
            "Check that the scanned area covers a stained section, and scan it again."
        )
    return None


def _channel_range(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's dimmest and brightest channel."""
    red, green, blue = cv2.split(image)
    return np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)


def _share(mask: np.ndarray, of: np.ndarray) -> float:
    return int(np.count_nonzero(mask & of)) / max(1, int(np.count_nonzero(of)))


def _sample(image: np.ndarray) -> np.ndarray:
    step = math.ceil(math.sqrt(image.shape[0] * image.shape[1] / SAMPLE_PIXELS))
    return np.ascontiguousarray(image[::step, ::step])


def _optical_density(overview: np.ndarray) -> np.ndarray:
    """How much of each colour is absorbed beyond what bare glass takes, as uint8 in `DENSITY_STEPS`."""
    table = DENSITY_STEPS * np.log(_glass_colour(overview) / np.arange(256).clip(1).reshape(256, 1, 1))
    return cv2.LUT(overview, table.round().clip(0, 255).astype(np.uint8))


def _glass_colour(overview: np.ndarray) -> np.ndarray:
    """The colour of what is bright, nearly grey and smooth. Dividing by it undoes a scanner's colour cast."""
    sample = cv2.blur(_sample(overview), (2, 2))
    roughness = cv2.morphologyEx(sample[..., 1], cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    dimmest, brightest = _channel_range(sample)
    white = dimmest >= FILL_LEVEL
    bright = ~white & (dimmest >= DIMMEST_GLASS_LEVEL)
    glass = bright & (brightest - dimmest <= GLASS_TINT_LEVELS) & (roughness <= GLASS_ROUGHNESS_LEVELS)
    if _share(glass, of=~white & (brightest > DARK_LEVEL)) > LEAST_GLASS_SHARE:
        return np.median(sample[glass], axis=0)
    return np.full(3, 255 if white.mean() > LEAST_GLASS_SHARE else USUAL_GLASS_LEVEL)


def _stain_threshold(stain: np.ndarray) -> int:
    otsu = cv2.threshold(stain, 0, 1, cv2.THRESH_OTSU)[0] if stain.size else 0
    lowest, highest = (round(density * STAIN_STEPS) for density in STAIN_THRESHOLD_RANGE)
    return min(max(int(otsu), lowest), highest)


def _tidy(tissue: np.ndarray, mpp: float) -> None:
    """Fill gland lumens and erase specks, in place."""
    lumen_px, speck_px = LARGEST_LUMEN_UM2 / mpp**2, min(LARGEST_SPECK_UM2 / mpp**2, tissue.size / 4)
    # The sign of an outline's area tells a hole (positive) from a piece of tissue.
    for outline in cv2.findContours(tissue, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if 0 < cv2.contourArea(outline, oriented=True) < lumen_px:
            cv2.fillPoly(tissue, [outline], 1)
    for outline in cv2.findContours(tissue, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if -speck_px < cv2.contourArea(outline, oriented=True) <= 0:
            cv2.fillPoly(tissue, [outline], 0)
