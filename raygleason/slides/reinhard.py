"""Colour transfer in lαβ space (Reinhard et al. 2001)."""

import cv2
import numpy as np

from raygleason.config.schema import Colour

RGB_TO_LMS = np.array([[0.3811, 0.5783, 0.0402], [0.1967, 0.7244, 0.0782], [0.0241, 0.1288, 0.8444]])
LOG_LMS_TO_LAB = np.array([[1, 1, 1], [1, 1, -2], [1, -1, 0]]) / np.sqrt([[3], [6], [2]])
# A flat patch has only noise to stretch.
MAX_GAIN = 3.0
# Brightening a patch stretches its noise too, so under this share of the template's brightness the limit falls.
DARK_SHARE = 0.4

# RGB is taken from 1 to 256, so that black has a logarithm.
_TO_LMS = np.column_stack([RGB_TO_LMS, RGB_TO_LMS.sum(axis=1)])
_TO_RGB = np.column_stack([np.linalg.inv(RGB_TO_LMS), -np.ones(3)])
_TO_LAB = LOG_LMS_TO_LAB / np.log(10)
_FROM_LAB = np.linalg.inv(_TO_LAB)


def reinhard(rgb: np.ndarray, template: Colour) -> np.ndarray:
    """The patch with the template's mean and deviation in each of l, α and β."""
    lms = cv2.transform(rgb.astype(np.float32), _TO_LMS)
    lab = cv2.transform(cv2.log(lms, dst=lms), _TO_LAB)
    mean, deviation = (statistic.ravel() for statistic in cv2.meanStdDev(lab))
    brightness = 10 ** ((mean[0] - template.mean[0]) / np.sqrt(3))
    max_gain = MAX_GAIN * min(1, brightness / DARK_SHARE)
    gain = template.std / np.maximum(deviation, np.divide(template.std, max_gain))
    transfer = _FROM_LAB @ np.column_stack([np.diag(gain), template.mean - gain * mean])
    cv2.exp(cv2.transform(lab, transfer, dst=lms), dst=lms)
    return cv2.convertScaleAbs(np.maximum(cv2.transform(lms, _TO_RGB, dst=lab), 0, out=lab))
