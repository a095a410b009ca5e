"""Find pen whose colour could be a stain's, such as thin, streaky, pink or purple ink, by the shape of its strokes."""

import cv2
import numpy as np

STREAK_UM = 30  # a felt tip's streaks are blurred over this
THINNEST_BAND_UM = 120
PEN_WIDTH_UM = (200, 2000)  # folds and margin ink are thinner
SHORTEST_STROKE_UM = 1200
LEAST_ELONGATION = 4  # length over width
GAP_UM = 600  # how far a stroke is followed on its darkness alone, where tumour could be as narrow
WIDEST_CORE_UM = 1600
LEAST_TISSUE_PIXELS = 100

# Optical densities
VISIBLE_DENSITY = 0.15
SMOOTH_DENSITY = 0.015  # the change from one pixel to the next, in the direction where it is least
LEAST_TINT = 0.06
LEAST_DARKENING = 0.2

# Against the slide's own tissue
SMOOTHER = 4
TINT_DEVIATIONS, DARKENING_DEVIATIONS = 4, 2

# Blue less this share of red is nearly the same share of green in haematoxylin as in eosin.
BLUE_FROM_RED = 0.15
# Shares of the green density that more nuclei add
NUCLEI_LEAST_RED, NUCLEI_MOST_BLUE = 0.35, 0.65


def find_strokes(density: np.ndarray, ink: np.ndarray, mpp: float) -> np.ndarray:
    """A uint8 mask, from RGB optical densities and the ink that its colour gave away."""
    red, sharp_green, blue = cv2.split(density)
    stained = (sharp_green > np.maximum(red, blue)) & (sharp_green > VISIBLE_DENSITY) & (ink == 0)
    if not stained.any():
        return np.zeros_like(ink)
    red, green, blue = cv2.split(cv2.GaussianBlur(density, (0, 0), STREAK_UM / mpp))
    covered = green > VISIBLE_DENSITY / 2
    smooth = _smooth(sharp_green, stained, covered, mpp)
    around_smooth = cv2.dilate(smooth, disc(THINNEST_BAND_UM / mpp))
    tissue = stained & (around_smooth == 0)
    if np.count_nonzero(tissue) < LEAST_TISSUE_PIXELS:
        return np.zeros_like(ink)

    on_glass = _strokes(smooth, mpp)
    pen = _strokes(_wide(ink, mpp) | _tinted(red, green, blue, tissue, mpp), mpp) | on_glass
    if not pen.any() or not (tissue := tissue & (pen == 0)).any():
        return pen
    darker = _stands_out(green, tissue, LEAST_DARKENING, DARKENING_DEVIATIONS)
    more_red, more_green, more_blue = (channel - np.median(channel[tissue]) for channel in (red, green, blue))
    like_nuclei = (more_red > NUCLEI_LEAST_RED * more_green) & (more_blue < NUCLEI_MOST_BLUE * more_green)
    found = pen | _leading_on(pen, _bands(pen, darker & ~like_nuclei, mpp) & _near(pen, GAP_UM / mpp), mpp)
    if on_glass.any():
        # This pen has a stain's colour. A dark band is its stroke, unless it runs along a core, as tumour does.
        across = _near(smooth, GAP_UM / mpp) | _masses(covered, WIDEST_CORE_UM / 2 / mpp)
        found |= _leading_on(on_glass, _bands(on_glass, darker, mpp) & across | around_smooth, mpp)
    return found


def disc(radius_px: float) -> np.ndarray:
    """A round structuring element, at least 3 px wide."""
    width = 2 * max(1, round(radius_px)) + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width))


def _smooth(green: np.ndarray, stained: np.ndarray, covered: np.ndarray, mpp: float) -> np.ndarray:
    """Colour with glass on both sides and no texture. Pen is smooth along a stroke, and tissue is rough every way."""
    roughness = np.sqrt(np.maximum(cv2.cornerMinEigenVal(green, 5), 0)) / np.maximum(green, 1)
    limit = min(SMOOTH_DENSITY, np.quantile(roughness[stained], 0.9) / SMOOTHER)
    smooth = _wide(stained & (roughness < limit), mpp)
    if not smooth.any():
        return smooth
    return _pieces_with(smooth, _depth(covered) - _depth(smooth) < THINNEST_BAND_UM / mpp, share=0.5)


def _tinted(red: np.ndarray, green: np.ndarray, blue: np.ndarray, tissue: np.ndarray, mpp: float) -> np.ndarray:
    """Darker than the slide's tissue, and absorbing more blue than any mixture of its two stains."""
    spare_blue = blue - BLUE_FROM_RED * red
    tint = spare_blue - np.median(spare_blue[tissue] / green[tissue]) * green
    darker = green > np.median(green[tissue])
    return _wide(darker & _stands_out(tint, tissue, LEAST_TINT, TINT_DEVIATIONS), mpp)


def _stands_out(values: np.ndarray, tissue: np.ndarray, least: float, deviations: float) -> np.ndarray:
    """Above the tissue's median by this much, and by this many deviations, which are measured below it."""
    low, median = np.quantile(values[tissue], [0.16, 0.5])
    return values > median + max(least, deviations * (median - low))


def _strokes(mask: np.ndarray, mpp: float) -> np.ndarray:
    """The connected pieces of a mask that are long and as wide as a pen, straight or not."""
    inside = mask > 0
    if not inside.any():
        return mask
    count, pieces = cv2.connectedComponents(mask)
    area = np.bincount(pieces[inside], minlength=count).clip(1)
    # The mean depth in a band is a quarter of its width.
    depths = np.bincount(pieces[inside], _depth(mask)[inside] - 0.5, minlength=count)
    width_um = (4 * mpp * depths / area).clip(mpp)
    long = area * mpp**2 / width_um > np.maximum(SHORTEST_STROKE_UM, LEAST_ELONGATION * width_um)
    return mask & (long & (width_um > PEN_WIDTH_UM[0]) & (width_um < PEN_WIDTH_UM[1]))[pieces]


def _bands(pen: np.ndarray, mask: np.ndarray, mpp: float) -> np.ndarray:
    """The parts of a mask, beside the pen, that are not much wider than its strokes."""
    beside = _wide(mask, mpp) > pen
    return beside & ~_masses(beside, 1.5 * float(np.quantile(_depth(pen)[pen > 0], 0.95)))


def _leading_on(pen: np.ndarray, bands: np.ndarray, mpp: float) -> np.ndarray:
    return _pieces_with(bands.view(np.uint8), _near(pen, THINNEST_BAND_UM / mpp), share=0)


def _pieces_with(mask: np.ndarray, other: np.ndarray, share: float) -> np.ndarray:
    """The connected pieces of a mask that have more than this share in the other."""
    count, pieces = cv2.connectedComponents(mask)
    areas, shared = (np.bincount(pieces[part], minlength=count) for part in (mask > 0, other))
    return mask & (shared > share * areas)[pieces.astype(int)]


def _wide(mask: np.ndarray, mpp: float) -> np.ndarray:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, disc(THINNEST_BAND_UM / 2 / mpp))


def _masses(mask: np.ndarray, radius_px: float) -> np.ndarray:
    """Where a disc this large fits into the mask, with the corners around it."""
    return _near(_depth(mask) > radius_px, 1.5 * radius_px)


def _near(mask: np.ndarray, distance_px: float) -> np.ndarray:
    return _depth(mask == 0) <= distance_px


def _depth(mask: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the nearest one outside the mask."""
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5)
