"""The paper's augmentation for the rare pattern 5: mirroring, cropping, rotation and local warping."""

import cv2
import numpy as np

SMALLEST_CROP = 0.8
WARP_KNOTS, WARP_SHARE = 5, 0.02


def augment(patch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """All four as one resampling, so that the patch is blurred only once."""
    side = len(patch)
    crop, angle = rng.uniform(SMALLEST_CROP, 1), rng.uniform(0, 2 * np.pi)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = crop * rotation * [rng.choice([-1, 1]), 1]
    centre = (side - 1) / 2
    points = np.dstack(np.meshgrid(np.arange(side), np.arange(side))) - centre
    shift = rng.uniform(-1, 1, 2) * centre * (1 - crop)
    warp = cv2.resize(rng.normal(0, WARP_SHARE * side, (WARP_KNOTS, WARP_KNOTS, 2)), (side, side))
    source = (points @ linear.T + centre + shift + warp).astype(np.float32)
    return cv2.remap(patch, source[..., 0], source[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
