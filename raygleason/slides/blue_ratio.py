"""The paper's measure of how rich in nuclei a patch is."""

import cv2
import numpy as np

# One pass gives each pixel's numerator and both denominators: 25600·B, 1+R+G and 1+R+G+B.
_TERMS = np.array([[0, 0, 100 * 256, 0], [1, 1, 0, 1], [1, 1, 1, 1]], np.float32)


def blue_ratio_image(rgb: np.ndarray) -> np.ndarray:
    """100·B/(1+R+G) · 256/(1+R+G+B) for each pixel."""
    blue, red_green, total = cv2.split(cv2.transform(rgb.astype(np.float32), _TERMS))
    return cv2.divide(blue, cv2.multiply(red_green, total, dst=total), dst=blue)


def blue_ratio(rgb: np.ndarray) -> float:
    return cv2.mean(blue_ratio_image(rgb))[0]
