"""One fold's pattern model: PCA, the network, the calibrations and an out-of-distribution check."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.special import expit

from raygleason.cohort.grade import Grade
from raygleason.cohort.scores import GROUP_OF_SCORE, PATTERNS, SCORES, SHARES_OF_SCORE, score_weights
from raygleason.cohort.tasks import Task
from raygleason.config.schema import Config, GraphSettings
from raygleason.features.bag import Bag
from raygleason.graphs.projection import Projection
from raygleason.graphs.spatial import SpatialGraph
from raygleason.models.card import ModelCard
from raygleason.models.distribution import SlideWhitening
from raygleason.models.patterns.grading import CancerCalibration, PatternMap, ScoreCalibration
from raygleason.models.patterns.network import PatternNetwork, pattern_probabilities
from raygleason.models.patterns.training import train_patterns
from raygleason.models.prediction import SlidePrediction
from raygleason.models.saving import load_parts, save_parts
from raygleason.models.training_set import Fit, TrainingSet
from raygleason.training.checkpoints import Checkpoint

# The penalty leaves the tumour logits about this many times too small, which would blur the tumour's share.
TUMOUR_GAIN = 2.0


@dataclass(frozen=True)
class PatternModel:
    """`seen` says which of patterns 3, 4 and 5 training had. With no benign slide in training, `cancer` is None."""

    graph: GraphSettings
    projection: Projection
    network: PatternNetwork
    members: slice
    seen: np.ndarray
    cancer: CancerCalibration | None
    scores: ScoreCalibration
    whitening: SlideWhitening

    @classmethod
    def fit(cls, slides: TrainingSet, config: Config, seed: list[int], device: str, checkpoint: Checkpoint) -> Fit:
        """Each member trains without one inner fold, and only its maps of that fold are used to calibrate."""
        graphs = [_graph(bag, config.graph) for bag in slides.bags]
        scores = np.stack([score_weights(grade) for grade in slides.grades])
        shares, is_cancer = scores @ SHARES_OF_SCORE, scores.any(axis=1)
        held_out, seen = slides.held_out(config.cv.inner_folds, seed), shares.any(axis=0)
        network, losses = train_patterns(graphs, shares, held_out, config, seed, device, checkpoint / "network")

        cancer_scores, found, rows = np.zeros((len(graphs), 2)), np.zeros_like(shares), held_out.any(axis=1)
        for row, member in np.argwhere(held_out):
            each = _map(network, graphs[row], slice(member, member + 1), seen)
            cancer_scores[row], found[row] = each.cancer_scores, each.pattern_shares
        cancer = None if is_cancer.all() else CancerCalibration.fit(cancer_scores[rows], np.asarray(is_cancer)[rows])
        calibration = ScoreCalibration.fit(found[rows & is_cancer], scores[rows & is_cancer], scores.sum(axis=0))
        folds = np.repeat(np.where(rows, held_out.argmax(axis=1), -1), list(map(len, slides.slide_means)))
        whitening = SlideWhitening.fit(np.concatenate(slides.slide_means, dtype=float), folds, bool(slides.nuisance))
        used = min(config.train.members, held_out.shape[1])
        model = cls(config.graph, slides.projection, network, slice(used), seen, cancer, calibration, whitening)
        members = [replace(model, members=slice(number, number + 1)) for number in range(held_out.shape[1])]
        return Fit(model, members, losses, [len(losses)] * used)

    @staticmethod
    def predict(models: Sequence["PatternModel"], bag: Bag, task: Task) -> SlidePrediction:
        """The models' maps are averaged first, so that the grade follows from the very map that is shown."""
        maps, offsets = [], []
        for model in models:
            graph = _graph(replace(bag, features=model.projection.nodes(bag.features)), model.graph)
            maps.append(_map(model.network, graph, model.members, model.seen))
            offsets.append(model.whitening.offset(_mean_node(graph)))
        calibrations = [model.cancer for model in models if model.cancer]
        knowing = [each for each, model in zip(maps, models, strict=True) if model.cancer] or maps
        tumour, patterns = np.mean([m.tumour for m in knowing], axis=0), np.mean([m.patterns for m in maps], axis=0)
        found = replace(maps[0], tumour=tumour, patterns=patterns)

        def probabilities(cancer_scores: np.ndarray, shares: np.ndarray) -> tuple[Any, np.ndarray]:
            """Of cancer, and of each score given cancer."""
            p_cancer = np.mean([each.probability(cancer_scores) for each in calibrations], 0) if calibrations else 1.0
            return p_cancer, np.mean([model.scores.probabilities(shares) for model in models], axis=0)

        p_cancer, p_scores = probabilities(found.cancer_scores, found.pattern_shares)
        # A slide made of one patch has that patch's logit for both cancer scores, and its patterns for shares.
        alone = _class_probabilities(*probabilities(found.tumour[:, None], found.patterns), task)
        lower, higher = (part.sum(axis=1) + 1e-12 for part in np.split(alone, [len(task.classes) // 2], axis=1))
        p_tumour = expit(found.tumour) if calibrations else np.full(len(bag), np.nan)
        group, gleason = _call(p_cancer, p_scores)
        return SlidePrediction(
            probabilities=_class_probabilities(p_cancer, p_scores, task),
            patches={
                "evidence": np.log(higher / lower),
                "cluster": np.where(p_tumour < 0.5, 0, np.take(PATTERNS, found.patterns.argmax(axis=1))),
                "degree": graph.sizes.numpy() - 1,
                "p_tumour": p_tumour,
                **{f"p_pattern_{k}": column for k, column in zip(PATTERNS, found.patterns.T, strict=True)},
            },
            columns={
                "predicted_gleason": gleason,
                "predicted_isup": group,
                "p_cancer": float(p_cancer) if calibrations else None,
                "tumour_share": found.tumour_share if calibrations else None,
                **{f"pattern_{k}_share": float(v) for k, v in zip(PATTERNS, found.pattern_shares, strict=True)},
            },
            offset=np.concatenate(offsets) / np.sqrt(len(models)),
            outlier_limit=float(np.mean([model.whitening.outlier_limit for model in models])),
        )

    @property
    def groups(self) -> set[int]:
        """The grade groups that it has ground to predict."""
        return {*GROUP_OF_SCORE[np.isfinite(self.scores.biases)].tolist(), *([0] if self.cancer else [])}

    def to_bytes(self) -> bytes:
        parts = {name: getattr(self, name) for name in ("projection", "network", "cancer", "scores", "whitening")}
        return save_parts(parts | {"model": {"seen": self.seen, "members": np.array([self.members.stop])}})

    @classmethod
    def from_bytes(cls, content: bytes, card: ModelCard) -> "PatternModel":
        parts = load_parts(content)
        inputs, trained, _ = parts["network"]["linear"].shape
        network = PatternNetwork(inputs, trained, card.patterns).requires_grad_(False)
        network.load_state_dict({name: torch.tensor(array) for name, array in parts["network"].items()})
        return cls(
            card.graph,
            Projection(**parts["projection"]),
            network,
            slice(int(parts["model"]["members"][0])),
            parts["model"]["seen"],
            CancerCalibration(**parts["cancer"]) if "cancer" in parts else None,
            ScoreCalibration(**parts["scores"]),
            SlideWhitening(**parts["whitening"]),
        )


def _graph(projected: Bag, settings: GraphSettings) -> SpatialGraph:
    xy, side = (projected.xy, projected.side) if settings.edges == "spatial" else (None, 1)
    return SpatialGraph.of(projected.features, xy, side, projected.tissue)


def _map(network: PatternNetwork, graph: SpatialGraph, members: slice, seen: np.ndarray) -> PatternMap:
    tumour, severity = (output[:, members].mean(dim=1).double() for output in network(graph, TUMOUR_GAIN))
    return PatternMap(tumour.numpy(), pattern_probabilities(severity, seen).numpy(), graph.tissue.double().numpy())


def _mean_node(graph: SpatialGraph) -> np.ndarray:
    return np.average(graph.nodes.double().numpy(), axis=0, weights=graph.tissue.numpy())


def _class_probabilities(p_cancer: Any, p_scores: np.ndarray, task: Task) -> np.ndarray:
    """The task's classes, given that the slide is in one of them."""
    in_class = np.array([task.label(Grade(*each)) for each in zip(GROUP_OF_SCORE.tolist(), SCORES, strict=True)])
    weights = p_scores @ (in_class[:, None] == np.arange(len(task.classes)))
    if 0 in task.class_of_group:
        weights = weights * np.asarray(p_cancer)[..., None]
        weights[..., task.class_of_group[0]] += 1 - p_cancer
    return (weights + 1e-300) / (weights + 1e-300).sum(axis=-1, keepdims=True)


def _call(p_cancer: float, p_scores: np.ndarray) -> tuple[int, str]:
    """Cancer or not, then the median group given cancer: doubt about a small tumour must not lower its grade."""
    if p_cancer < 0.5:
        return 0, "benign"
    p_groups = np.bincount(GROUP_OF_SCORE, p_scores)
    group = int(np.searchsorted(p_groups.cumsum(), 0.5))
    if group in (2, 3):  # the likelier of the two, as the gs7 task would say
        group = 2 + int(p_groups[3] > p_groups[2])
    return group, "{}+{}".format(*SCORES[np.argmax(p_scores * (group == GROUP_OF_SCORE))])
