"""From a score to class probabilities, by proportional odds. With two classes this is Platt scaling."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit


@dataclass(frozen=True)
class Calibration:
    slope: np.ndarray
    cuts: np.ndarray

    @classmethod
    def fit(cls, scores: np.ndarray, labels: np.ndarray, classes: int) -> "Calibration":
        """`scores` must come from models that never learned from these slides."""
        if not len(scores):
            return cls(np.ones(1), np.linspace(-1, 1, classes + 1)[1:-1])
        centre, spread = scores.mean(dtype=np.float64), scores.std(dtype=np.float64) or 1.0
        standard = (scores - centre) / spread
        # Label smoothing keeps a perfect or one-class split finite.
        targets = (np.eye(classes)[labels] * len(labels) + 1 / classes) / (len(labels) + 1)

        def unpack(free: np.ndarray) -> "Calibration":
            return cls(np.exp(free[:1]), np.cumsum([free[1], *np.exp(free[2:])]))

        def cost(free: np.ndarray) -> float:
            # The prior on the slope stops a noisy split from flattening or reversing a fold's ranking.
            return -np.sum(targets * np.log(unpack(free).probabilities(standard) + 1e-12)) + free[0] ** 2 / 2

        fitted = unpack(minimize(cost, np.zeros(classes), method="L-BFGS-B", bounds=[(-30, 30)] * classes).x)
        return cls(fitted.slope / spread, fitted.cuts + fitted.slope * centre / spread)

    def log_odds(self, scores: np.ndarray) -> np.ndarray:
        """The log-odds of lying above the middle cut."""
        return self.slope * scores - self.cuts[len(self.cuts) // 2]

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        at_most = expit(self.cuts - self.slope * scores[:, None])
        return np.diff(at_most, prepend=0, append=1, axis=1)
