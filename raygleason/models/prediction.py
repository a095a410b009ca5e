"""What a model makes of one slide."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class SlidePrediction:
    """`evidence` is, for each patch, the log-odds of the higher grade that a slide made of such patches would get."""

    probabilities: np.ndarray
    evidence: np.ndarray
    clusters: np.ndarray | None
    degrees: np.ndarray


def averaged(predictions: Sequence[SlidePrediction]) -> SlidePrediction:
    """An ensemble's view. Models number their clusters differently, so the first one's are kept."""
    probabilities = np.mean([each.probabilities for each in predictions], axis=0)
    evidence = np.mean([each.evidence for each in predictions], axis=0)
    return replace(predictions[0], probabilities=probabilities, evidence=evidence)
