"""A ridge regression of the grade on pooled features: the model's skip path, and a baseline."""

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler


def fit_ridge(pooled: np.ndarray, targets: np.ndarray, alpha: float) -> tuple[np.ndarray, float]:
    """Weights in the shape of one slide's pooled features, and an intercept. Features are standardised inside."""
    flat = pooled.reshape(len(pooled), -1).astype(np.float64)
    scaler = StandardScaler().fit(flat)
    # A feature that hardly varies in training must not explode on a new slide.
    scale = np.maximum(scaler.scale_, 0.01 * np.median(scaler.scale_))
    ridge = Ridge(alpha, copy_X=False).fit((flat - scaler.mean_) / scale, targets)
    weights = ridge.coef_ / scale
    return weights.reshape(pooled.shape[1:]), float(ridge.intercept_ - weights @ scaler.mean_)
