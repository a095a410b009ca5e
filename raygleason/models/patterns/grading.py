"""From a slide's map to calibrated probabilities of cancer and of each Gleason score. Nothing else enters them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logsumexp, softmax

from raygleason.cohort.scores import GROUP_OF_SCORE, SCORES, SHARES_OF_SCORE, USUAL_SCORES, steps_above_3
from raygleason.models.calibration import Calibration

# The focal pooling keeps this weight even where every training tumour is large, since a new one may be small.
MIN_FOCAL_WEIGHT = 0.25
# A score fixes its shares only roughly, so they are never trusted to better than this.
MIN_SHARE_DEVIATION = 0.12


@dataclass(frozen=True)
class PatternMap:
    """For each patch, the log-odds of tumour, and the probabilities of patterns 3, 4 and 5 given tumour.

    Every figure counts a patch by its share of `tissue`.
    """

    tumour: np.ndarray
    patterns: np.ndarray
    tissue: np.ndarray

    @property
    def tumour_share(self) -> float:
        return float(np.average(expit(self.tumour), weights=self.tissue))

    @property
    def pattern_shares(self) -> np.ndarray:
        """Of the tumour: each patch also counts by its probability of being tumour."""
        return softmax(log_expit(self.tumour) + np.log(self.tissue)) @ self.patterns

    @property
    def cancer_scores(self) -> np.ndarray:
        """A focal one, the log of the mean odds; and a diffuse one, the mean of the log-odds."""
        weights = self.tissue / self.tissue.sum()
        return np.array([logsumexp(self.tumour, b=weights), weights @ self.tumour])


@dataclass(frozen=True)
class CancerCalibration:
    """A weighted mean of the focal and the diffuse score's Platt scalings."""

    slopes: np.ndarray
    cuts: np.ndarray
    weights: np.ndarray

    @classmethod
    def fit(cls, scores: np.ndarray, is_cancer: np.ndarray) -> "CancerCalibration":
        """`scores` must come from members that did not train on these slides."""
        lines = [Calibration.fit(column, is_cancer.astype(int), classes=2) for column in scores.T]
        slopes, cuts = np.concatenate([line.slope for line in lines]), np.concatenate([line.cuts for line in lines])
        mixtures = [cls(slopes, cuts, np.array([focal, 1 - focal])) for focal in np.linspace(MIN_FOCAL_WEIGHT, 1, 16)]
        return max(mixtures, key=lambda each: np.log(np.abs(~is_cancer - each.probability(scores)) + 1e-12).sum())

    def probability(self, scores: np.ndarray) -> np.ndarray:
        return expit(scores * self.slopes - self.cuts) @ self.weights


@dataclass(frozen=True)
class ScoreCalibration:
    """Linear discriminant analysis of the tumour's mean pattern, with the class means on a line.

    The line gives a mean to a score that training lacked, such as 3+4 between 3+3 and 4+4. A score with no such
    ground has a bias of minus infinity.
    """

    slopes: np.ndarray
    biases: np.ndarray

    @classmethod
    def fit(cls, shares: np.ndarray, scores: np.ndarray, counts: np.ndarray) -> "ScoreCalibration":
        """`shares` are held-out, `scores` are those slides' weights over SCORES, and `counts` all slides'."""
        nominal = steps_above_3(SHARES_OF_SCORE)
        observed, expected = steps_above_3(shares), scores @ nominal
        x, y = expected - expected.mean(), observed - observed.mean()
        # A slope of at least one standard error stops a noisy split from flattening or reversing the ranking.
        lowest = max(y.std() / (x.std() + 1e-9) / np.sqrt(len(x) + 1), 1e-6)
        slope = max(x @ y / (x @ x + 1e-9), lowest) if x.std() > 1e-6 else 0.0
        variance = np.square(y - slope * x).sum() / max(len(x) - 2, 1) + (slope * MIN_SHARE_DEVIATION) ** 2 + 1e-9
        means = observed.mean() + slope * (nominal - expected.mean())
        biases = np.log(_priors(counts)) - means**2 / variance / 2
        return cls(means / variance, np.where(_has_ground(counts > 0), biases, -np.inf))

    def probabilities(self, shares: np.ndarray) -> np.ndarray:
        """Over SCORES, given cancer."""
        return softmax(steps_above_3(shares)[..., None] * self.slopes + self.biases, axis=-1)


def _has_ground(seen: np.ndarray) -> np.ndarray:
    """A score has ground if training had its patterns, and had grades both as low and as high."""
    grounded = ~SHARES_OF_SCORE[:, ~SHARES_OF_SCORE[seen].any(axis=0)].any(axis=1)
    for scale in (steps_above_3(SHARES_OF_SCORE), GROUP_OF_SCORE):
        grounded &= (scale >= scale[seen].min()) & (scale <= scale[seen].max())
    return np.asarray(grounded)


def _priors(counts: np.ndarray) -> np.ndarray:
    """A grade group that training lacks altogether was more likely left out than rare."""
    in_group = np.bincount(GROUP_OF_SCORE, counts)
    usual = np.array([USUAL_SCORES[group].get(score, 0) for group, score in zip(GROUP_OF_SCORE, SCORES, strict=True)])
    return counts + 0.5 + (in_group[GROUP_OF_SCORE] == 0) * usual * in_group[in_group > 0].mean() / 2
