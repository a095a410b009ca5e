import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binomtest
from sklearn import metrics as reference

from raygleason.cohort.tasks import TASKS
from raygleason.config.loading import load_config
from raygleason.evaluation.estimates import Estimate
from raygleason.evaluation.metrics import (
    Scored,
    interval,
    point_metrics,
    predicted_classes,
    resampled_metrics,
    weighted_metrics,
)
from raygleason.evaluation.summary import compute_metrics
from raygleason.models.calibration import Calibration
from tests.cohorts import with_probabilities


@pytest.mark.parametrize("classes", [2, 6])
@pytest.mark.parametrize("seed", range(4))
def test_weighted_metrics_match_scikit_learn(classes, seed):
    rng = np.random.default_rng(seed)
    labels, weights = rng.integers(classes, size=200), rng.integers(0, 4, 200)
    votes = rng.integers(1, 4, (200, classes)) + 2 * np.eye(classes)[labels]  # few values, so many ties
    probabilities = votes / votes.sum(axis=1, keepdims=True)
    ours = {
        name: value[0]
        for name, value in weighted_metrics(Scored.of(labels, probabilities), weights[None] * 1.0).items()
    }

    labels, probabilities = np.repeat(labels, weights), np.repeat(probabilities, weights, axis=0)
    predicted, scores = predicted_classes(probabilities), probabilities[:, 1] if classes == 2 else probabilities
    expected = {
        "auc": reference.roc_auc_score(labels, scores, multi_class="ovr"),
        "accuracy": reference.accuracy_score(labels, predicted),
        "balanced_accuracy": reference.balanced_accuracy_score(labels, predicted),
        "f1": reference.f1_score(labels, predicted, average="macro"),
        "brier": reference.brier_score_loss(labels, scores),
        "kappa": reference.cohen_kappa_score(labels, predicted, weights="quadratic"),
    }
    if classes == 2:
        (npv, ppv), (specificity, sensitivity), *_ = reference.precision_recall_fscore_support(labels, predicted)
        expected |= {"sensitivity": sensitivity, "specificity": specificity, "ppv": ppv, "npv": npv}
    assert ours == pytest.approx(expected)


def test_more_slides_of_the_same_patients_do_not_narrow_the_interval():
    rng = np.random.default_rng(0)
    labels, p = rng.integers(2, size=40), rng.random(40)
    once, fivefold = (
        resampled_metrics(Scored.of(labels.repeat(n), binary(p.repeat(n))), np.arange(40).repeat(n), 300, 0)["auc"]
        for n in (1, 5)
    )
    assert interval(fivefold) == pytest.approx(interval(once))


def binary(p):
    return np.column_stack([1 - p, p])


@pytest.mark.parametrize(("right", "count"), [(24, 24), (0, 2), (2, 2), (7, 10), (150, 200)])
def test_accuracys_interval_is_clopper_and_pearsons_even_when_all_are_right(right, count):
    labels = np.arange(count) % 2
    said = np.where(np.arange(count) < right, labels, 1 - labels)
    resampled = resampled_metrics(Scored.of(labels, binary(0.1 + 0.8 * said)), np.arange(count), 20_000, 0)
    assert interval(resampled["accuracy"]) == pytest.approx(binomtest(right, count).proportion_ci(), abs=0.01)
    low, high = interval(resampled["auc"])
    assert high - low > 0.08 and (low, high) != pytest.approx((0, 1))
    positives = labels == 1
    exact = binomtest(int(said[positives].sum()), int(positives.sum())).proportion_ci()
    assert interval(resampled["sensitivity"]) == pytest.approx(exact, abs=0.015)


def estimate(labels, p):
    table = pd.DataFrame({"slide_id": range(len(p)), "patient_id": None, "label": np.array(["3+4", "4+3"])[labels]})
    return Estimate.of(
        with_probabilities(table, binary(p), TASKS["gs7"]), TASKS["gs7"], load_config(None, {"cv.bootstrap": 400})
    )


@pytest.mark.parametrize(("only_ours", "is_clear"), [(1, False), (4, False), (8, True)])
def test_a_lead_that_rests_on_few_patients_may_be_chance_as_by_the_sign_test(only_ours, is_clear):
    labels = np.arange(60) % 2
    ours = 0.1 + 0.8 * labels
    theirs = np.where(np.arange(60) < only_ours, 1.5 * (1 - ours) - 0.25, ours).clip(0, 1)
    for metric in ("accuracy", "auc"):
        assert (estimate(labels, ours).lead(estimate(labels, theirs), metric)["ci"][0] > 0) == is_clear


def test_a_perfect_models_lead_lies_in_its_interval_and_over_a_constant_is_as_unsure_as_its_auc():
    task, labels = TASKS["gs7"], np.arange(24) % 2
    table = pd.DataFrame({"slide_id": range(24), "patient_id": range(24), "site": "A", "fold": 0})
    table = with_probabilities(table.assign(label=np.array(task.classes)[labels]), binary(0.1 + 0.8 * labels), task)
    baselines = dict.fromkeys(("logistic", "majority"), with_probabilities(table, binary(np.full(24, 0.5)), task))
    metrics = compute_metrics(table, baselines, task, load_config())
    logistic, majority = (each["auc_lead"] for each in metrics["baselines"].values())
    assert logistic["ci"][0] < logistic["value"] == logistic["ci"][1] == 0.5
    assert majority["ci"] == pytest.approx(np.array(metrics["ci"]["auc"]) - 0.5)


def test_a_leads_interval_holds_the_truth_and_is_not_much_wider_than_it_must_be():
    rng, labels, leads = np.random.default_rng(0), np.arange(80) % 2, []
    for _ in range(60):
        shared = rng.normal(1.2 * labels)
        first, second = (estimate(labels, expit(rng.normal(shared, 0.4))) for _ in range(2))
        leads.append(first.lead(second, "auc"))
    low, high = np.transpose([each["ci"] for each in leads])
    assert np.mean((low <= 0) & (high >= 0)) >= 0.95
    assert np.mean(high - low) < 1.6 * 3.92 * np.std([each["value"] for each in leads])


def test_the_aucs_interval_holds_the_truth_at_small_sizes():
    rng, labels, truth, held = np.random.default_rng(0), np.arange(16) % 2, 0.9615, []
    for seed in range(200):
        p = expit(rng.normal(2.5 * labels))
        low, high = interval(resampled_metrics(Scored.of(labels, binary(p)), np.arange(16), 200, seed)["auc"])
        held.append(low <= truth <= high)
    assert np.mean(held) >= 0.95


def test_f1_is_over_the_labels_classes_whatever_is_predicted():
    labels = np.array([1, 1, 2, 2])
    into_a_labelled_class, into_another = (point_metrics(Scored.of(labels, np.eye(6)[[1, 1, 2, c]])) for c in (1, 5))
    assert into_another["f1"] == pytest.approx((1 + 2 / 3) / 2) and into_a_labelled_class["f1"] < into_another["f1"]


def test_with_folds_by_site_a_constant_scores_a_half_and_offsets_do_not_matter():
    task, fold = TASKS["gs7"], np.repeat([0, 1], 20)
    labels = np.concatenate([np.arange(20) < 16, np.arange(20) < 4]).astype(int)
    constant = np.where(fold, 0.8, 0.2)  # each fold's model has learned the other site's mix
    table = pd.DataFrame({"slide_id": range(40), "patient_id": range(40), "site": fold, "fold": fold})
    table = with_probabilities(
        table.assign(label=np.array(task.classes)[labels]), binary(constant + 0.01 * labels), task
    )
    baselines = dict.fromkeys(("logistic", "majority"), with_probabilities(table, binary(constant), task))
    config = load_config()
    metrics = compute_metrics(table, baselines, task, config, within_folds=True)
    assert (metrics["auc"], metrics["by_patient"]["auc"], metrics["baselines"]["logistic"]["auc"]) == (1, 1, 0.5)
    assert compute_metrics(table, baselines, task, config)["baselines"]["majority"]["auc"] == 0.5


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
