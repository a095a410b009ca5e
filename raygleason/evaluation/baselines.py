"""Simpler models that get what ours gets: the same slides, an ensemble over the same inner splits, and calibration."""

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
from raygleason.models.training_set import Split, TrainingSet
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
    """Each baseline's class probabilities for the test slides."""
    classes, count = len(TASKS[config.task].classes), len(slides.labels)
    everyone = [*slides.summaries, *tests]
    pooled = np.stack([summary.pooled[STATISTICS] for summary in everyone])
    graphs = GraphSet([Graph.without_edges(projection.nodes(read(each).features)) for each in everyone], device)
    severities, labels = np.array([grade.severity for grade in slides.grades]), slides.nearest_labels
    levels = np.concatenate([slides.levels(config.train.all_grades), np.zeros(len(tests))])

    # Each of these trains on one inner split, and scores every slide.
    def logistic(split: Split, member: int) -> np.ndarray:
        if len(set(labels[split[0]])) < 2:
            return np.zeros(len(everyone))
        model, flat = (
            make_pipeline(StandardScaler(), LogisticRegression(C=LOGISTIC_C, max_iter=1000)),
            pooled.reshape(len(pooled), -1),
        )
        model.fit(flat[split[0]], labels[split[0]])
        return model.decision_function(flat) if len(model.classes_) == 2 else model.predict_proba(flat) @ model.classes_

    def ridge(split: Split, member: int) -> np.ndarray:
        weights, intercept = fit_ridge(pooled[split[0]], severities[split[0]], RIDGE_ALPHA)
        return np.tensordot(pooled, weights) + intercept

    def attention(split: Split, member: int) -> np.ndarray:
        settings = Training(epochs=min(ATTENTION_EPOCHS, config.train.epochs), stopping="best", weight_decay=0.01)
        build = partial(AttentionNetwork, graphs.propagated.shape[1])
        return train_network(build, graphs, levels, split, settings, [*seed, member], checkpoint / str(member)).scores

    def ensemble(score: Callable[[Split, int], np.ndarray]) -> np.ndarray:
        held_out, test_scores = np.full(count, np.nan), []
        for member, split in enumerate(slides.inner_splits(config.cv.inner_folds, seed)[: config.train.members]):
            scores = score(split, member)
            held_out[split[1]] = scores[split[1]]
            test_scores.append(scores[count:])
        return slides.calibration(held_out, classes).probabilities(np.mean(test_scores, axis=0))

    counts = np.bincount(slides.labels[slides.labels >= 0], minlength=classes)
    return {
        "majority": np.tile(counts / counts.sum(), (len(tests), 1)),
        "logistic": ensemble(logistic),
        "ridge": ensemble(ridge),
        "attention_mil": ensemble(attention),
    }
