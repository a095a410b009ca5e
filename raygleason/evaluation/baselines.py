"""Simpler models on the same folds, each calibrated as ours is."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from raygleason.cohort.tasks import TASKS
from raygleason.config.schema import Config, Training
from raygleason.features.bag import DEVIATION, MAXIMUM, MEAN, Bag
from raygleason.features.summary import FeatureSummary
from raygleason.graphs.batch import GraphSet
from raygleason.graphs.graph import Graph
from raygleason.graphs.projection import Projection
from raygleason.models.attention import AttentionNetwork
from raygleason.models.ridge import fit_ridge
from raygleason.models.training import train_network
from raygleason.models.training_set import TrainingSet
from raygleason.training.checkpoints import Checkpoint

STATISTICS = [MEAN, DEVIATION, MAXIMUM]
LOGISTIC_C, RIDGE_ALPHA = 0.03, 1000
ATTENTION_EPOCHS = 30


def baselines(
    slides: TrainingSet,
    tests: Sequence[FeatureSummary],
    read: Callable[[FeatureSummary], Bag],
    projection: Projection,
    config: Config,
    seed: list[int],
    device: str,
    checkpoint: Checkpoint,
) -> dict[str, np.ndarray]:
    """Each baseline's class probabilities for the test slides. Only the ridge learns from other grades."""
    classes = len(TASKS[config.task].classes)
    own = slides[slides.labels >= 0]
    pooled = np.stack([summary.pooled[STATISTICS] for summary in tests])
    return {
        "majority": np.eye(classes)[[np.bincount(own.labels).argmax()] * len(tests)],
        "logistic": _logistic(own, pooled, classes),
        "ridge": _ridge(slides, pooled, classes, config, seed),
        "attention_mil": _attention(own, tests, read, projection, classes, config, seed, device, checkpoint),
    }


def _logistic(slides: TrainingSet, tests: np.ndarray, classes: int) -> np.ndarray:
    model = make_pipeline(StandardScaler(), LogisticRegression(C=LOGISTIC_C, max_iter=1000))
    model.fit(slides.pooled(STATISTICS).reshape(len(slides.labels), -1), slides.labels)
    probabilities = np.zeros((len(tests), classes))
    probabilities[:, model.classes_] = model.predict_proba(tests.reshape(len(tests), -1))
    return probabilities


def _ridge(slides: TrainingSet, tests: np.ndarray, classes: int, config: Config, seed: list[int]) -> np.ndarray:
    pooled, severities = slides.pooled(STATISTICS), np.array([grade.severity for grade in slides.grades])

    def scores(train: np.ndarray | slice, scored: np.ndarray) -> np.ndarray:
        weights, intercept = fit_ridge(pooled[train], severities[train], RIDGE_ALPHA)
        return np.tensordot(scored, weights) + intercept

    held_out = np.full(len(pooled), np.nan)
    for train, validate in slides.inner_splits(config.cv.inner_folds, seed):
        held_out[validate] = scores(train, pooled[validate])
    return slides.calibration(held_out, classes).probabilities(scores(slice(None), tests))


def _attention(
    slides: TrainingSet,
    tests: Sequence[FeatureSummary],
    read: Callable[[FeatureSummary], Bag],
    projection: Projection,
    classes: int,
    config: Config,
    seed: list[int],
    device: str,
    checkpoint: Checkpoint,
) -> np.ndarray:
    """On the model's own node features, stopped early on one inner split."""
    nodes = (projection.nodes(read(each).features) for each in (*slides.summaries, *tests))
    graphs = GraphSet(list(map(Graph.without_edges, nodes)), device)
    split = slides.inner_splits(config.cv.inner_folds, seed)[0]
    settings = Training(epochs=min(ATTENTION_EPOCHS, config.train.epochs), stopping="best", weight_decay=0.01)
    levels = np.concatenate([slides.labels, np.zeros(len(tests))])
    build = partial(AttentionNetwork, graphs.propagated.shape[1])
    scores = train_network(build, graphs, levels, split, settings, seed, checkpoint).scores
    held_out = np.full(len(slides.labels), np.nan)
    held_out[split[1]] = scores[split[1]]
    return slides.calibration(held_out, classes).probabilities(scores[len(slides.labels) :])
