"""How a patch looks as scanned, in four numbers that a flag can put into words."""

from typing import NamedTuple

import cv2
import numpy as np


class Trait(NamedTuple):
    """`tolerance` is how far the training views move it, and so how far past its training slides a model can go."""

    lower: str
    higher: str
    tolerance: float


TRAITS = (
    Trait("paler stain", "darker stain", 0.5),
    Trait("pinker stain", "bluer stain", 0.6),
    Trait("more purple stain", "browner stain", 0.5),
    Trait("softer focus", "sharper focus", 0.6),
)


def appearance(patch: np.ndarray) -> np.ndarray:
    """The logarithms of TRAITS: optical density, its red and its blue over its green, and fine over coarse detail."""
    half = cv2.resize(patch, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    red, green, blue = -np.log((np.array(cv2.mean(half)[:3]) + 1) / 257)
    fine = cv2.cvtColor(half, cv2.COLOR_RGB2GRAY)
    coarse = cv2.pyrDown(cv2.pyrDown(fine))
    details = [cv2.meanStdDev(cv2.Laplacian(each, cv2.CV_16S))[1].item() + 1 for each in (fine, coarse)]
    return np.log([(red + green + blue) / 3, red / green, blue / green, details[0] / details[1]])
