"""Which of a slide's tissue patches are kept."""

import math
import zlib
from collections.abc import Callable

import numpy as np

from raygleason.config.schema import Selection

# By chance a sample holds too few of the top share. This margin keeps 95% of the chosen inside it.
OVERSAMPLING = 1.05
# Screened patches are scored in rounds, until under this share of a round is among the best.
LEAST_YIELD = 0.01

Scorer = Callable[[np.ndarray], np.ndarray]


def slide_rng(seed: int, identity: str) -> np.random.Generator:
    """A slide's choices depend on neither the other slides nor the order of work."""
    return np.random.default_rng([seed, zlib.crc32(identity.encode())])


def select(
    count: int, score: Scorer, settings: Selection, rng: np.random.Generator, screen: Scorer | None = None
) -> np.ndarray:
    """Ascending indices, drawn at random from the top share by score.

    `score` gives NaN for a damaged patch. `screen` is a cheap estimate of it, which sampled selection may use.
    """
    top = min(count, max(math.ceil(round(count * settings.top_fraction, 6)), settings.min_patches))
    wanted = min(top, settings.max_patches or top)
    if top == count:
        return np.sort(rng.choice(count, wanted, replace=False))
    if settings.exhaustive:
        candidates = np.arange(count)
    else:
        # The top tenth of a random sample is, very nearly, a random sample of the top tenth.
        sampled = min(count, math.ceil(OVERSAMPLING * count * wanted / top))
        candidates, top = np.sort(rng.choice(count, sampled, replace=False)), wanted
    scores = _screened(candidates, top, score, screen) if screen and not settings.exhaustive else score(candidates)
    best = candidates[np.argsort(-scores, kind="stable")[: min(top, np.isfinite(scores).sum())]]
    return np.sort(rng.choice(best, min(wanted, len(best)), replace=False))


def _screened(candidates: np.ndarray, wanted: int, score: Scorer, screen: Scorer) -> np.ndarray:
    """Scores of the likeliest candidates, and NaN for the rest. The poorer the screen, the more are scored."""
    likeliest, scores = np.argsort(-screen(candidates), kind="stable"), np.full(len(candidates), np.nan)
    step = max(wanted // 2, round(1 / LEAST_YIELD))
    for batch in map(np.sort, np.split(likeliest, range(wanted, len(candidates), step))):
        scores[batch] = score(candidates[batch])
        if np.isin(batch, np.argsort(-scores, kind="stable")[:wanted]).mean() < LEAST_YIELD:
            break
    return scores
