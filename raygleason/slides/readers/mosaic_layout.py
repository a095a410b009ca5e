"""Where tiles lie, from the coordinates in their names. Those may count pixels of any level, microns or tiles."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

COMPARED_PAIRS = 12
# Two lines of pixels are the same tissue if they differ this much less than any two usually do.
SAME_TISSUE = 0.5
# Coordinates that step by less than this number the tiles.
FINEST_STEP = 16
MAX_SIDE_PIXELS = 400_000


def place_tiles(
    xy: np.ndarray, size: np.ndarray, order: np.ndarray, tile: Callable[[int], np.ndarray | None]
) -> tuple[np.ndarray, float] | None:
    """Each tile's corner in pixels, and the coordinates for each pixel. None if the numbers place nothing.

    Neighbours' pixels tell how far they overlap, and whether the first number is x. Where they tell nothing, the
    nearest two are taken to abut. `order` has the tiles with the most detail first.
    """
    places = np.unique(xy, axis=0)
    if len(places) < max(2, len(xy) / 2):
        return None
    gaps, counts = np.unique(KDTree(places).query(places, 2, p=np.inf)[0][:, 1], return_counts=True)
    step = gaps[counts.argmax()]
    index_at = {tuple(place): index for index, place in enumerate(xy.round(1).tolist())}
    costs = np.zeros((2, size.min()))  # as named and transposed, for each shift
    for axis, offset in enumerate(np.eye(2) * step):
        pairs = ((first, index_at.get(tuple((xy[first] + offset).round(1).tolist()))) for first in order.tolist())
        for first, second in [pair for pair in pairs if pair[1] is not None][:COMPARED_PAIRS]:
            a, b = tile(first), tile(second or 0)
            if a is not None and b is not None and a.shape == b.shape == (size.min(), size.min(), 3):
                across = _line_differences(a.swapaxes(0, 1), b.swapaxes(0, 1)), _line_differences(a, b)
                costs += across[::-1] if axis else across

    is_transposed, shift = np.unravel_index(costs[:, 1:].argmin(), (2, size.min() - 1))
    if costs[is_transposed, shift + 1] < SAME_TISSUE * np.median(costs):
        # Tiles that abut are most alike at their last and first lines.
        per_pixel = step / (size if shift + 2 == size.min() else np.full(2, shift + 1))
        xy = xy[:, ::-1] if is_transposed else xy
    else:
        per_pixel = gaps[0] / size
    corners = np.rint(xy / per_pixel).astype(int)
    if corners.max() > MAX_SIDE_PIXELS:
        return None
    return corners, float(per_pixel[0]) if step >= FINEST_STEP else 1.0


def _line_differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each row of the first from the top row of the second."""
    return np.abs(first.astype(np.int16) - second[0]).mean(axis=(1, 2))
