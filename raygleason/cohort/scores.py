"""Gleason scores as mixtures of patterns 3, 4 and 5."""

import numpy as np

from raygleason.cohort.grade import Grade

PATTERNS = (3, 4, 5)
SCORES = ((3, 3), (3, 4), (4, 3), (4, 4), (3, 5), (5, 3), (4, 5), (5, 4), (5, 5))
GROUP_OF_SCORE = np.array([1, 2, 3, 4, 4, 4, 5, 5, 5])
# What a grade usually means when its patterns are not given. None is a bare 7.
USUAL_SCORES: dict[int | None, dict[tuple[int, int], float]] = {
    1: {(3, 3): 1},
    2: {(3, 4): 1},
    3: {(4, 3): 1},
    None: {(3, 4): 0.5, (4, 3): 0.5},
    4: {(4, 4): 1},
    5: {(4, 5): 0.7, (5, 4): 0.3},
}
# The share of the tumour that the higher of two patterns is taken to fill
HIGHER_AS_PRIMARY, HIGHER_AS_SECONDARY = 0.6, 0.25


def _shares(primary: int, secondary: int) -> list[float]:
    of_primary = HIGHER_AS_PRIMARY if primary > secondary else 1 - HIGHER_AS_SECONDARY
    return [of_primary * (pattern == primary) + (1 - of_primary) * (pattern == secondary) for pattern in PATTERNS]


SHARES_OF_SCORE = np.array([_shares(*score) for score in SCORES])


def score_weights(grade: Grade) -> np.ndarray:
    """How likely each of SCORES is, given the grade. All are 0 if it is benign. Old patterns 1 and 2 count as 3."""
    if grade.group == 0:
        return np.zeros(len(SCORES))
    known = grade.patterns and min(grade.patterns) >= 3
    weights = {grade.patterns: 1.0} if known else USUAL_SCORES[grade.group]
    return np.array([weights.get(score, 0.0) for score in SCORES])


def steps_above_3(shares: np.ndarray) -> np.ndarray:
    """A mixture's mean pattern, less 3: from 0 for pure pattern 3 to 2 for pure pattern 5."""
    return shares @ np.arange(len(PATTERNS), dtype=float)
