"""What a model makes of one slide."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class SlidePrediction:
    probabilities: np.ndarray
    """Of the task's classes."""
    patches: dict[str, np.ndarray]
    """The columns of the evidence table. `evidence` is the log-odds of the higher grade for a slide of such patches."""
    columns: dict[str, Any] = field(default_factory=dict)
    """The model's own further columns of the predictions table."""
    offset: np.ndarray | None = None
    """From the training slides' centre, scaled so that a usual new slide's has length 1."""
    outlier_limit: float = np.inf
    """The squared length of `offset` past which the slide is unlike the training slides."""
