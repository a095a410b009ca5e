"""One fold's graph model: PCA, graph networks, a ridge on pooled features (the skip path) and a calibration."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from raygleason.cohort.tasks import Task
from raygleason.config.schema import Config, GraphSettings
from raygleason.features.bag import HIGH_TENTH, LOW_TENTH, MEAN, Bag
from raygleason.graphs.batch import Batch, GraphSet
from raygleason.graphs.graph import build_graph, graph_of_nodes
from raygleason.graphs.projection import Projection
from raygleason.models.calibration import Calibration
from raygleason.models.card import ModelCard
from raygleason.models.graph.network import GraphNetwork
from raygleason.models.graph.training import train_network
from raygleason.models.prediction import SlidePrediction
from raygleason.models.ridge import fit_ridge
from raygleason.models.saving import load_parts, save_parts
from raygleason.models.training_set import Fit, TrainingSet
from raygleason.training.checkpoints import Checkpoint

SKIP_PENALTY_PER_FEATURE = 0.5
# Patches whose evidence is worked out at once, times the square of the number of clusters
EVIDENCE_VALUES = 2**22
# Unlike a maximum, none of these grows with the amount of tissue.
SKIP_STATISTICS = [MEAN, LOW_TENTH, HIGH_TENTH]


@dataclass(frozen=True)
class Blend:
    """score = network_weight · the networks' mean + skip_weights · pooled features + skip_intercept."""

    network_weight: np.ndarray
    skip_weights: np.ndarray
    skip_intercept: np.ndarray


@dataclass(frozen=True)
class GraphModel:
    graph: GraphSettings
    projection: Projection
    networks: list[GraphNetwork]
    blend: Blend
    calibration: Calibration

    @classmethod
    def fit(
        cls,
        slides: TrainingSet,
        config: Config,
        seed: list[int],
        device: str,
        checkpoint: Checkpoint,
        tests: Sequence[Bag] = (),
    ) -> Fit:
        """`tests` are for the paper's protocol: they are scored each epoch, and change nothing."""
        projection = slides.projection
        graphs = [graph_of_nodes(bag.features, bag.xy, projection, config.graph) for bag in slides.bags]
        graphs += [build_graph(bag, projection, config.graph) for bag in tests]
        levels = slides.levels(config.train.all_grades)
        graph_set = GraphSet(graphs, device)
        median_patches = np.median(list(map(len, slides.bags)))
        clusters = int(np.clip(round(config.model.cluster_fraction * median_patches), 2, config.model.max_clusters))
        build = partial(GraphNetwork, graph_set.propagated.shape[1], clusters, config.model)
        held_out = slides.held_out(config.cv.inner_folds, seed).T[: config.train.members]
        splits = [(np.flatnonzero(~out), np.flatnonzero(out)) for out in held_out]
        monitored = np.arange(len(levels), len(graphs))
        all_levels = np.concatenate([levels, np.zeros(len(monitored))])
        members = [
            train_network(
                build, graph_set, all_levels, split, config.train, [*seed, n], checkpoint / f"network-{n}", monitored
            )
            for n, split in enumerate(splits)
        ]

        pooled = slides.pooled[:, SKIP_STATISTICS]
        shrunk = slides.nuisance.shrink(pooled)
        network_scores, skip_scores = np.full((2, len(levels)), np.nan)
        ridges = []
        for member, (train, validate) in zip(members, splits, strict=True):
            weights, intercept = fit_ridge(shrunk[train], levels[train], SKIP_PENALTY_PER_FEATURE * pooled[0].size)
            weights = slides.nuisance.fold_into(weights)
            ridges.append((weights, intercept))
            network_scores[validate] = member.scores[validate]
            skip_scores[validate] = np.tensordot(pooled[validate], weights) + intercept
        # The two paths score in different units, so each is scaled by its spread on held-out slides.
        network_weight = (1 - config.model.skip_weight) / (np.nanstd(network_scores) or 1)
        skip_weight = config.model.skip_weight / (np.nanstd(skip_scores) or 1)
        calibration = slides.calibration(network_weight * network_scores + skip_weight * skip_scores)

        def model_of(chosen: slice) -> "GraphModel":
            weights, intercept = (skip_weight * np.mean(part, axis=0) for part in zip(*ridges[chosen], strict=True))
            networks: list[Any] = [member.network for member in members[chosen]]
            blend = Blend(np.array([network_weight]), weights, np.array([intercept]))
            return cls(config.graph, projection, networks, blend, calibration)

        present = np.unique(slides.labels[slides.labels >= 0])
        class_levels = np.array([levels[slides.labels == label].mean() for label in present])
        return Fit(
            model_of(slice(None)),
            [model_of(slice(number, number + 1)) for number in range(len(members))],
            np.mean([member.losses for member in members], axis=0),
            [member.epoch for member in members],
            present[np.abs(members[0].monitored[..., None] - class_levels).argmin(axis=-1)],
        )

    @staticmethod
    def predict(models: Sequence["GraphModel"], bag: Bag, task: Task) -> SlidePrediction:
        """The mean over the models. They number their clusters differently, so the first one's are kept."""
        each = [model._predict(bag) for model in models]
        evidence = np.mean([one.patches["evidence"] for one in each], axis=0)
        return SlidePrediction(
            np.mean([one.probabilities for one in each], axis=0), each[0].patches | {"evidence": evidence}
        )

    @torch.no_grad()
    def _predict(self, bag: Bag) -> SlidePrediction:
        """Always one slide at a time, so that no result can depend on another slide."""
        graph, blend = build_graph(bag, self.projection, self.graph), self.blend
        batch = GraphSet([graph]).batch(torch.zeros(1, dtype=torch.long))
        outputs = [network(batch) for network in self.networks]
        score = blend.network_weight * torch.cat([output.score for output in outputs]).mean().item()
        score += np.sum(blend.skip_weights * bag.pooled[SKIP_STATISTICS]) + blend.skip_intercept
        clusters = np.full(len(bag), -1)
        if (logits := outputs[0].cluster_logits) is not None:
            # Assignments are soft, and the largest share is often the same cluster's for a whole slide.
            clusters = (logits[0] - logits[0].mean(dim=0)).argmax(dim=1).numpy()
        patches = {"evidence": self._evidence(bag), "cluster": clusters, "degree": graph.row_lengths.numpy() - 1}
        return SlidePrediction(self.calibration.probabilities(score)[0], patches)

    def _evidence(self, bag: Bag) -> np.ndarray:
        """The log-odds for a slide of usual size made of unconnected copies of each patch, so of that patch alone."""
        first, blend, scores = self.networks[0], self.blend, []
        clusters = first.assign.out_channels if first.settings.diffpool else 1
        for nodes in torch.from_numpy(self.projection.nodes(bag.features)).split(1 + EVIDENCE_VALUES // clusters**2):
            # One graph of one node for each patch. A node that counts n times stands for n copies.
            batch = Batch.of_single_nodes(nodes, weight=clusters / first.settings.cluster_fraction)
            scores.append(torch.stack([network(batch).score for network in self.networks]).mean(dim=0))
        skip = bag.features @ blend.skip_weights.sum(axis=0) + blend.skip_intercept
        return self.calibration.log_odds(blend.network_weight * torch.cat(scores).numpy() + skip)

    def to_bytes(self) -> bytes:
        parts = {"projection": self.projection, "blend": self.blend, "calibration": self.calibration}
        return save_parts(parts | {f"network{number}": network for number, network in enumerate(self.networks)})

    @classmethod
    def from_bytes(cls, content: bytes, card: ModelCard) -> "GraphModel":
        parts, networks = load_parts(content), []
        for state in (arrays for part, arrays in parts.items() if part.startswith("network")):
            inputs, clusters = state["layers.0.lin.weight"].shape[1], len(state.get("assign.bias", ()))
            network = GraphNetwork(inputs, clusters, card.model)
            network.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
            networks.append(network.eval())
        projection, blend = Projection(**parts["projection"]), Blend(**parts["blend"])
        return cls(card.graph, projection, networks, blend, Calibration(**parts["calibration"]))
