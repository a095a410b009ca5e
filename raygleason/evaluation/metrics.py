"""Metrics over weighted slides, so that one pass gives many bootstrap resamples."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

RESAMPLES_AT_ONCE, MOST_LEFT_OUT = 100, 1000


@dataclass(frozen=True)
class Scored:
    """Slides' labels and one model's answers. With `strata`, an AUC compares only slides of the same stratum."""

    labels: np.ndarray
    probabilities: np.ndarray
    predicted: np.ndarray
    strata: np.ndarray
    is_ordered: bool = True

    @classmethod
    def of(
        cls,
        labels: np.ndarray,
        probabilities: np.ndarray,
        predicted: np.ndarray | None = None,
        strata: np.ndarray | None = None,
        is_ordered: bool = True,
    ) -> "Scored":
        predicted = predicted_classes(probabilities) if predicted is None else predicted
        return cls(
            labels, probabilities, predicted, np.zeros(len(labels), int) if strata is None else strata, is_ordered
        )


def predicted_classes(probabilities: np.ndarray) -> np.ndarray:
    """The median class. Of two, it is the likelier; of many in order, it is the one with the least expected error."""
    return (probabilities.cumsum(axis=1)[:, :-1] < 0.5).sum(axis=1)


def weighted_metrics(scored: Scored, weights: np.ndarray) -> dict[str, np.ndarray]:
    """A value for each row of weights, NaN where the metric is undefined. Means are over the classes of the labels."""
    labels, probabilities, classes = scored.labels, scored.probabilities, scored.probabilities.shape[1]
    confusion = confusion_matrices(scored, weights)
    actual, called, total = confusion.sum(axis=2), confusion.sum(axis=1), weights.sum(axis=1)
    hits = confusion.diagonal(axis1=1, axis2=2)
    squared_errors = np.square(probabilities - np.eye(classes)[labels]).sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        aucs = [_auc(labels == c, probabilities[:, c], scored.strata, weights) for c in range(classes == 2, classes)]
        metrics = {
            "auc": _mean_of_defined(np.column_stack(aucs)),
            "accuracy": hits.sum(axis=1) / total,
            "balanced_accuracy": _mean_of_defined(hits / actual),
            "f1": _mean_of_defined(np.where(actual > 0, 2 * hits / (actual + called), np.nan)),
            "brier": weights @ squared_errors / total / (2 if classes == 2 else 1),
        }
        cost = np.square(np.subtract.outer(np.arange(classes), np.arange(classes)))
        cost = cost if scored.is_ordered else np.sign(cost)
        expected = np.einsum("ri,rj,ij->r", actual, called, cost) / total
        kappa = 1 - np.einsum("rij,ij->r", confusion, cost) / expected
        metrics["kappa"] = np.where((actual > 0).sum(axis=1) > 1, kappa, np.nan)
        if classes == 2:
            metrics |= _rates(scored, weights)
    return metrics


def confusion_matrices(scored: Scored, weights: np.ndarray) -> np.ndarray:
    classes = scored.probabilities.shape[1]
    return (weights @ np.eye(classes**2)[scored.labels * classes + scored.predicted]).reshape(-1, classes, classes)


@np.errstate(invalid="ignore", divide="ignore")
def _rates(scored: Scored, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Of two classes. Where the labels have only one, a predictive value says nothing of the model."""
    confusion = confusion_matrices(scored, weights)
    hits, actual = confusion.diagonal(axis1=1, axis2=2), confusion.sum(axis=2)
    (specificity, sensitivity), predictive = (hits / actual).T, hits / confusion.sum(axis=1)
    npv, ppv = np.where(actual.all(axis=1), predictive.T, np.nan)
    return {"sensitivity": sensitivity, "specificity": specificity, "ppv": ppv, "npv": npv}


def point_metrics(scored: Scored) -> dict[str, float | None]:
    metrics = weighted_metrics(scored, np.ones((1, len(scored.labels))))
    return {name: float(value[0]) if np.isfinite(value[0]) else None for name, value in metrics.items()}


def resampled_metrics(scored: Scored, groups: np.ndarray, count: int, seed: int) -> dict[str, np.ndarray]:
    """Two rows of Bayesian bootstrap values for each metric: with one more patient graded wrongly, and rightly.

    A plain bootstrap gives 24 right of 24 the interval 1 to 1. For a proportion, these give Clopper and Pearson's.
    The same groups and seed give the same resamples, so two models' values pair up.
    """
    # The extra patient is shared between the classes of each stratum, as the slides are.
    kinds, sizes = np.unique(np.column_stack([scored.labels, scored.strata]), axis=0, return_counts=True)
    labels, strata = kinds.T
    shares = sizes / np.bincount(labels, sizes)[labels] / len(set(labels))
    classes = scored.probabilities.shape[1]
    # The wrong answer is the furthest class that the labels have, or with one class, the next.
    lowest, highest = labels.min(), labels.max()
    wrong = np.where(2 * labels < lowest + highest, highest, lowest)
    wrong = np.where(wrong == labels, (labels + 1) % classes, wrong)
    extended = [
        Scored(
            np.concatenate([scored.labels, labels]),
            np.concatenate([scored.probabilities, np.eye(classes)[said]]),
            np.concatenate([scored.predicted, said]),
            np.concatenate([scored.strata, strata]),
            scored.is_ordered,
        )
        for said in (wrong, labels)
    ]
    parts = [
        [weighted_metrics(each, weights) for each in extended] for weights in _resamples(groups, shares, count, seed)
    ]
    if classes == 2:  # each rate is of one class, so each class gets a whole patient
        for part, weights in zip(parts, _resamples(groups, shares * len(set(labels)), count, seed), strict=True):
            for metrics, each in zip(part, extended, strict=True):
                metrics |= _rates(each, weights)
    return {name: np.hstack([[each[name] for each in part] for part in parts]) for name in parts[0][0]}


def left_out_metrics(scored: Scored, groups: np.ndarray) -> dict[str, np.ndarray]:
    """Each metric without each patient in turn. Among very many, no one patient matters, and none is left out."""
    patients = np.unique(groups)
    return weighted_metrics(
        scored, 1.0 * (groups != patients[: MOST_LEFT_OUT * (len(patients) <= MOST_LEFT_OUT), None])
    )


def interval(values: np.ndarray) -> list[float] | None:
    """The 95% interval that holds for both rows of `resampled_metrics`."""
    if not np.isfinite(values).any(axis=1).all():
        return None
    low, high = np.nanquantile(values, [0.025, 0.975], axis=1)
    return [float(low.min()), round(float(high.max()), 12)]  # a sum of weights can pass 1 by a bit


def lead_interval(ours: np.ndarray, theirs: np.ndarray, influence: float) -> list[float] | None:
    """Of a paired difference. Each bound allows for one more patient who moves it as far as any real one does.

    Without him, a lead that rests on a single patient would be positive in every resample.
    """
    extra = influence * np.random.default_rng(0).standard_exponential(ours.shape[1])
    return interval((ours - theirs).mean(axis=0) + np.outer([-1, 1], extra))


def _resamples(groups: np.ndarray, extra_shares: np.ndarray, count: int, seed: int) -> Iterator[np.ndarray]:
    """A patient's slides share one weight, since they are not independent."""
    # Two generators, so that the patients' weights do not depend on the strata
    of_patients, of_extra = np.random.default_rng(seed).spawn(2)
    names, group_of_slide = np.unique(groups, return_inverse=True)
    for start in range(0, count, RESAMPLES_AT_ONCE):
        size = min(RESAMPLES_AT_ONCE, count - start)
        extra = of_extra.gamma(extra_shares, size=(size, len(extra_shares))) * len(groups) / len(names)
        yield np.hstack([of_patients.standard_exponential((size, len(names)))[:, group_of_slide], extra])


def _auc(positive: np.ndarray, scores: np.ndarray, strata: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted share of pairs in the right order, with a tie as a half."""
    ordered, pairs = np.zeros((2, len(weights)))
    for stratum in np.unique(strata):
        positives, negatives = (np.flatnonzero((strata == stratum) & side) for side in (positive, ~positive))
        negatives = negatives[np.argsort(scores[negatives])]
        below = np.zeros((len(weights), len(negatives) + 1))
        np.cumsum(weights.take(negatives, axis=1), axis=1, out=below[:, 1:])
        left, right = (np.searchsorted(scores[negatives], scores[positives], side) for side in ("left", "right"))
        counted = weights.take(positives, axis=1)
        ordered += (counted * (below.take(left, axis=1) + below.take(right, axis=1))).sum(axis=1) / 2
        pairs += counted.sum(axis=1) * below[:, -1]
    return ordered / pairs


def _mean_of_defined(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, axis=1) / np.isfinite(values).sum(axis=1)
