"""Fitting one fold's model. It is handed the training slides alone, so nothing in it can see a test patient."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from raygleason.cohort.folds import stratified_folds
from raygleason.cohort.tasks import TASKS
from raygleason.config.schema import Config
from raygleason.features.bag import Bag
from raygleason.features.summary import FeatureSummary
from raygleason.graphs.batch import GraphSet
from raygleason.graphs.graph import build_graph
from raygleason.graphs.projection import Projection
from raygleason.models.calibration import Calibration
from raygleason.models.fold_model import SKIP_STATISTICS, Blend, FoldModel
from raygleason.models.network import GraphNetwork
from raygleason.models.ridge import fit_ridge
from raygleason.models.training import Trained, train_network
from raygleason.training.checkpoints import Checkpoint

Split = tuple[np.ndarray, np.ndarray]
SKIP_PENALTY_PER_FEATURE = 0.5


@dataclass(frozen=True)
class TrainingSet:
    """`labels` is -1 for a slide outside the task's classes. `severities` is 2·primary + secondary."""

    summaries: Sequence[FeatureSummary]
    groups: np.ndarray
    labels: np.ndarray
    ranks: np.ndarray
    severities: np.ndarray

    def __getitem__(self, keep: np.ndarray) -> "TrainingSet":
        summaries = [summary for summary, kept in zip(self.summaries, keep, strict=True) if kept]
        return TrainingSet(summaries, self.groups[keep], self.labels[keep], self.ranks[keep], self.severities[keep])

    def pooled(self, statistics: list[int]) -> np.ndarray:
        return np.stack([summary.pooled[statistics] for summary in self.summaries])

    def inner_splits(self, count: int, seed: list[int]) -> list[Split]:
        folds = stratified_folds(self.groups, self.ranks, count, seed)
        return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]

    def calibration(self, scores: np.ndarray, classes: int) -> Calibration:
        """`scores` is NaN for a slide that no inner split held out."""
        usable = (self.labels >= 0) & np.isfinite(scores)
        return Calibration.fit(scores[usable], self.labels[usable], classes)


@dataclass(frozen=True)
class Fit:
    """`monitored_classes` is, for each epoch, the first network's own class for each monitored slide."""

    model: FoldModel
    members: list[Trained]
    monitored_classes: np.ndarray


def fit_fold(
    slides: TrainingSet,
    read: Callable[[FeatureSummary], Bag],
    config: Config,
    seed: list[int],
    device: str = "cpu",
    checkpoint: Checkpoint = Checkpoint(),  # noqa: B008 (it is frozen)
    monitor: Sequence[Bag] = (),
) -> Fit:
    """`monitor` is for the paper's protocol: those slides are scored after each epoch, and change nothing."""
    if not config.train.all_grades:
        slides = slides[slides.labels >= 0]
    levels = slides.ranks - slides.ranks.min() if config.train.all_grades else slides.labels.astype(float)
    projection = Projection.fit(np.concatenate([summary.sample for summary in slides.summaries]), config.graph)
    graph_of = partial(build_graph, projection=projection, settings=config.graph)
    graphs = GraphSet([*(graph_of(read(summary)) for summary in slides.summaries), *map(graph_of, monitor)], device)

    median_patches = np.median([summary.patches for summary in slides.summaries])
    clusters = int(np.clip(round(config.model.cluster_fraction * median_patches), 2, config.model.max_clusters))
    build = partial(GraphNetwork, graphs.propagated.shape[1], clusters, config.model)
    splits = slides.inner_splits(config.cv.inner_folds, seed)[: config.train.members]
    monitored = np.arange(len(levels), len(graphs))
    all_levels = np.concatenate([levels, np.zeros(len(monitor))])
    members = [
        train_network(
            build, graphs, all_levels, split, config.train, [*seed, n], checkpoint / f"network-{n}", monitored
        )
        for n, split in enumerate(splits)
    ]

    pooled = slides.pooled(SKIP_STATISTICS)
    network_scores, skip_scores = np.full((2, len(levels)), np.nan)
    ridges = []
    for member, (train, validate) in zip(members, splits, strict=True):
        weights, intercept = fit_ridge(pooled[train], levels[train], SKIP_PENALTY_PER_FEATURE * pooled[0].size)
        ridges.append((weights, intercept))
        network_scores[validate] = member.scores[validate]
        skip_scores[validate] = np.tensordot(pooled[validate], weights) + intercept
    # The two paths score in different units, so each is scaled by its spread on held-out slides.
    network_weight = (1 - config.model.skip_weight) / (np.nanstd(network_scores) or 1)
    skip_weight = config.model.skip_weight / (np.nanstd(skip_scores) or 1)
    weights, intercept = (skip_weight * np.mean(part, axis=0) for part in zip(*ridges, strict=True))
    blend = Blend(np.array([network_weight]), weights, np.array([intercept]))
    classes = len(TASKS[config.task].classes)
    calibration = slides.calibration(network_weight * network_scores + skip_weight * skip_scores, classes)

    model = FoldModel(config.graph, projection, [member.network for member in members], blend, calibration)  # type: ignore[misc]
    present = np.unique(slides.labels[slides.labels >= 0])
    class_levels = np.array([levels[slides.labels == label].mean() for label in present])
    return Fit(model, members, present[np.abs(members[0].monitored[..., None] - class_levels).argmin(axis=-1)])
