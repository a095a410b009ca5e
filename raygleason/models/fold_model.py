"""One fold's model: PCA, graph networks, the skip path and a calibration."""

from dataclasses import dataclass

import numpy as np
import safetensors.numpy
import torch

from raygleason.config.schema import GraphSettings, ModelSettings
from raygleason.features.bag import HIGH_TENTH, LOW_TENTH, MEAN, Bag
from raygleason.graphs.batch import GraphSet
from raygleason.graphs.graph import build_graph
from raygleason.graphs.projection import Projection
from raygleason.models.calibration import Calibration
from raygleason.models.network import GraphNetwork
from raygleason.models.prediction import SlidePrediction

# Unlike a maximum, none of these grows with the amount of tissue.
SKIP_STATISTICS = [MEAN, LOW_TENTH, HIGH_TENTH]


@dataclass(frozen=True)
class Blend:
    """score = network_weight · the networks' mean + skip_weights · pooled features + skip_intercept."""

    network_weight: np.ndarray
    skip_weights: np.ndarray
    skip_intercept: np.ndarray


@dataclass(frozen=True)
class FoldModel:
    graph: GraphSettings
    projection: Projection
    networks: list[GraphNetwork]
    blend: Blend
    calibration: Calibration

    def predict(self, bag: Bag) -> SlidePrediction:
        """Always one slide at a time, so that no result can depend on another slide."""
        graph = build_graph(bag, self.projection, self.graph)
        batch = GraphSet([graph]).batch(torch.zeros(1, dtype=torch.long))
        with torch.enable_grad():
            batch.mask.requires_grad_()
            outputs = [network(batch) for network in self.networks]
            mean = torch.cat([output.score for output in outputs]).mean()
            # How far the score moves as a patch counts for more: for a linear model, exactly the patch's share.
            gradient = torch.autograd.grad(mean, batch.mask)[0][0].numpy()

        blend, pooled = self.blend, bag.pooled()
        skip = np.sum(blend.skip_weights * pooled[SKIP_STATISTICS]) + blend.skip_intercept
        score = blend.network_weight * mean.item() + skip
        shift = blend.network_weight * len(bag) * (gradient - gradient.mean())
        shift += (bag.features - pooled[MEAN]) @ blend.skip_weights.sum(axis=0)
        logits = outputs[0].cluster_logits
        return SlidePrediction(
            self.calibration.probabilities(score)[0],
            self.calibration.log_odds(score + shift),
            # Assignments are soft, and the largest share is often the same cluster's for a whole slide.
            None if logits is None else (logits[0] - logits[0].mean(dim=0)).argmax(dim=1).numpy(),
            graph.row_lengths.numpy() - 1,
        )

    def to_bytes(self) -> bytes:
        parts = {"projection": vars(self.projection), "blend": vars(self.blend), "calibration": vars(self.calibration)}
        for number, network in enumerate(self.networks):
            parts[f"network{number}"] = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
        return safetensors.numpy.save(
            {f"{part}/{name}": np.ascontiguousarray(array) for part in parts for name, array in parts[part].items()}
        )

    @classmethod
    def from_bytes(cls, content: bytes, graph: GraphSettings, model: ModelSettings) -> "FoldModel":
        parts: dict[str, dict[str, np.ndarray]] = {}
        for key, array in sorted(safetensors.numpy.load(content).items()):
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = array
        networks = []
        for state in (arrays for part, arrays in parts.items() if part.startswith("network")):
            network = GraphNetwork(state["layers.0.lin.weight"].shape[1], len(state.get("assign.bias", ())), model)
            network.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
            networks.append(network.eval().requires_grad_(False))
        projection, blend = Projection(**parts["projection"]), Blend(**parts["blend"])
        return cls(graph, projection, networks, blend, Calibration(**parts["calibration"]))
