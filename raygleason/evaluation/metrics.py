"""Metrics over weighted slides, so that one pass gives many bootstrap resamples."""

from collections.abc import Iterator

import numpy as np

RESAMPLES_AT_ONCE = 100


def predicted_classes(probabilities: np.ndarray) -> np.ndarray:
    """The median class. Of two, it is the likelier; of many in order, it is the one with the least expected error."""
    return (probabilities.cumsum(axis=1)[:, :-1] < 0.5).sum(axis=1)


def weighted_metrics(
    labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray, predicted: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """A value for each row of weights, NaN where the metric is undefined. `predicted` is by default the median."""
    predicted = predicted_classes(probabilities) if predicted is None else predicted
    classes = probabilities.shape[1]
    cells = np.eye(classes**2)[labels * classes + predicted]
    confusion = (weights @ cells).reshape(-1, classes, classes)
    actual, called, total = confusion.sum(axis=2), confusion.sum(axis=1), weights.sum(axis=1)
    hits = confusion.diagonal(axis1=1, axis2=2)
    squared_errors = np.square(probabilities - np.eye(classes)[labels]).sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        aucs = [_auc(labels == c, probabilities[:, c], weights) for c in range(classes == 2, classes)]
        metrics = {
            "auc": _mean_of_defined(np.column_stack(aucs)),
            "accuracy": hits.sum(axis=1) / total,
            "balanced_accuracy": _mean_of_defined(hits / actual),
            "f1": _mean_of_defined(2 * hits / (actual + called)),
            "brier": weights @ squared_errors / total / (2 if classes == 2 else 1),
        }
        if classes > 2:
            cost = np.square(np.subtract.outer(np.arange(classes), np.arange(classes)))
            expected = np.einsum("ri,rj,ij->r", actual, called, cost) / total
            metrics["kappa"] = 1 - np.einsum("rij,ij->r", confusion, cost) / expected
    return metrics


def point_metrics(
    labels: np.ndarray, probabilities: np.ndarray, predicted: np.ndarray | None = None
) -> dict[str, float | None]:
    metrics = weighted_metrics(labels, probabilities, np.ones((1, len(labels))), predicted)
    return {name: float(value[0]) if np.isfinite(value[0]) else None for name, value in metrics.items()}


def resampled_metrics(
    labels: np.ndarray,
    probabilities: np.ndarray,
    groups: np.ndarray,
    count: int,
    seed: int,
    predicted: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """The same groups and seed give the same resamples, so two models' values pair up."""
    parts = [weighted_metrics(labels, probabilities, weights, predicted) for weights in _resamples(groups, count, seed)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def interval(values: np.ndarray) -> list[float] | None:
    defined = values[np.isfinite(values)]
    return np.quantile(defined, [0.025, 0.975]).tolist() if len(defined) else None


def _resamples(groups: np.ndarray, count: int, seed: int) -> Iterator[np.ndarray]:
    """Whole patients are drawn, since one man's slides are not independent."""
    rng = np.random.default_rng(seed)
    names, group_of_slide = np.unique(groups, return_inverse=True)
    for start in range(0, count, RESAMPLES_AT_ONCE):
        draws = rng.integers(len(names), size=(min(RESAMPLES_AT_ONCE, count - start), len(names)))
        yield np.stack([np.bincount(draw, minlength=len(names))[group_of_slide] for draw in draws]).astype(float)


def _auc(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted share of pairs in the right order, with a tie as a half."""
    negatives = np.flatnonzero(~positive)[np.argsort(scores[~positive])]
    below = np.zeros((len(weights), len(negatives) + 1))
    np.cumsum(weights.take(negatives, axis=1), axis=1, out=below[:, 1:])
    left, right = (np.searchsorted(scores[negatives], scores[positive], side) for side in ("left", "right"))
    counted = weights.compress(positive, axis=1)
    ordered = (counted * (below.take(left, axis=1) + below.take(right, axis=1))).sum(axis=1) / 2
    return ordered / (counted.sum(axis=1) * below[:, -1])


def _mean_of_defined(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, axis=1) / np.isfinite(values).sum(axis=1)
