import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics as reference

from raygleason.evaluation.metrics import interval, predicted_classes, resampled_metrics, weighted_metrics
from raygleason.models.calibration import Calibration


@pytest.mark.parametrize("classes", [2, 6])
@pytest.mark.parametrize("seed", range(4))
def test_weighted_metrics_match_scikit_learn(classes, seed):
    rng = np.random.default_rng(seed)
    labels, weights = rng.integers(classes, size=200), rng.integers(0, 4, 200)
    votes = rng.integers(1, 4, (200, classes)) + 2 * np.eye(classes)[labels]  # few values, so many ties
    probabilities = votes / votes.sum(axis=1, keepdims=True)
    ours = {name: value[0] for name, value in weighted_metrics(labels, probabilities, weights[None] * 1.0).items()}

    labels, probabilities = np.repeat(labels, weights), np.repeat(probabilities, weights, axis=0)
    predicted, scores = predicted_classes(probabilities), probabilities[:, 1] if classes == 2 else probabilities
    expected = {
        "auc": reference.roc_auc_score(labels, scores, multi_class="ovr"),
        "accuracy": reference.accuracy_score(labels, predicted),
        "balanced_accuracy": reference.balanced_accuracy_score(labels, predicted),
        "f1": reference.f1_score(labels, predicted, average="macro"),
        "brier": reference.brier_score_loss(labels, scores),
    }
    if classes > 2:
        expected["kappa"] = reference.cohen_kappa_score(labels, predicted, weights="quadratic")
    assert ours == pytest.approx(expected)


def test_more_slides_of_the_same_patients_do_not_narrow_the_interval():
    rng = np.random.default_rng(0)
    labels, p = rng.integers(2, size=40), rng.random(40)
    arrays = labels, np.column_stack([1 - p, p]), np.arange(40)
    once, fivefold = (resampled_metrics(*(np.repeat(a, n, axis=0) for a in arrays), 300, 0)["auc"] for n in (1, 5))
    assert interval(fivefold) == pytest.approx(interval(once))


def test_calibration_recovers_true_probabilities():
    rng = np.random.default_rng(0)
    scores = rng.normal(50, 10, 5000)
    at_most = expit(np.array([-1.0, 0.5]) - (scores[:, None] - 50) / 5)
    labels = (rng.random(5000)[:, None] > at_most).sum(axis=1)
    fitted = Calibration.fit(scores, labels, 3).probabilities(scores)
    np.testing.assert_allclose(fitted.cumsum(axis=1)[:, :2], at_most, atol=0.03)


@pytest.mark.parametrize("labels", [[0, 0, 1, 1], [1, 1, 0, 0], [1, 1, 1, 1]])
def test_a_tiny_split_gives_a_rising_uncertain_calibration(labels):
    high = Calibration.fit(np.arange(4.0), np.array(labels), 2).probabilities(np.arange(4.0))[:, 1]
    assert (np.diff(high) > 0).all() and high.min() > 0.01 and high.max() < 0.99
