"""The probability above which a slide is called positive, for a stated sensitivity or specificity."""

import math

import numpy as np


def choose_threshold(probabilities: np.ndarray, labels: np.ndarray, metric: str, level: float) -> float:
    """The probabilities must come from models that never learned from these slides.

    Of n cases, a new one is as likely to fall into any of the n + 1 gaps, so the rank is counted out of n + 1. With too
    few cases for the level, the threshold lies at the most extreme of them.
    """
    if metric == "specificity":
        return float(np.nextafter(-choose_threshold(-probabilities, 1 - labels, "sensitivity", level), np.inf))
    positives = np.sort(probabilities[labels == 1] if labels.any() else probabilities)
    missed = math.floor(round((1 - level) * (len(positives) + 1), 9))
    return float(positives[np.clip(missed - 1, 0, len(positives) - 1)])


def cases_needed(level: float) -> int:
    """The fewest of one class with which that level can be expected."""
    return math.ceil(round(level / (1 - level), 9))
