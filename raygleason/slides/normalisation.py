"""What is done to a patch before the encoder sees it, in embedding and in fine-tuning alike."""

import cv2
import numpy as np

from raygleason.config.schema import Config
from raygleason.slides.reinhard import reinhard


def normalise(patch: np.ndarray, config: Config) -> np.ndarray:
    """The finest detail is where scanners' optics, sharpening, noise and compression differ most, so it is blurred."""
    if config.robustness.smoothing:
        patch = cv2.GaussianBlur(patch, (0, 0), config.robustness.smoothing)
    return reinhard(patch, config.colour) if config.colour.normalise else patch
