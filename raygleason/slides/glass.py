"""Glass in a patch at the tissue's edge. An encoder would take it for the wide lumen of a benign gland."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

MASK_SIZE = 32


def _rolled(image: np.ndarray, down: float, right: float) -> np.ndarray:
    return np.roll(image, (round(down * len(image)), round(right * len(image))), (0, 1))


# Each also copies what the earlier ones filled, so together they reach all of a patch from any part of it.
_MOVES: list[Callable[[np.ndarray], np.ndarray]] = [
    *(partial(cv2.flip, flipCode=axes) for axes in (-1, 0, 1)),
    *(partial(_rolled, down=a, right=b) for step in (1 / 2, 1 / 4, 1 / 8) for a, b in ((step, 0), (0, step))),
]


def patch_masks(tissue: np.ndarray, positions: np.ndarray, side: float) -> np.ndarray:
    """Each patch's part of the overview's tissue mask, as 0 or 1. A patch is `side` of the overview's pixels wide."""
    centres = (positions[..., None] + (np.arange(MASK_SIZE) + 0.5) / MASK_SIZE) * side
    columns, rows = centres.astype(int).transpose(1, 0, 2)
    height, width = tissue.shape
    on_slide = (rows < height)[:, :, None] & (columns < width)[:, None]
    return (tissue[rows.clip(max=height - 1)[:, :, None], columns.clip(max=width - 1)[:, None]] & on_slide).view(
        np.uint8
    )


def fill_glass(patch: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The patch with its glass covered by mirrored and shifted copies of its own tissue."""
    if mask.all():
        return patch
    # The tissue's rim is partly glass, so it stays but is not copied.
    patch, glass, source = patch.copy(), 1 - mask, cv2.erode(mask, np.ones((3, 3), np.uint8))
    for move in _MOVES:
        if (covered := move(source) & glass).any():
            cv2.copyTo(move(patch), cv2.resize(covered, patch.shape[:2], interpolation=cv2.INTER_NEAREST), patch)
            glass, source = glass - covered, source | covered
    return patch
