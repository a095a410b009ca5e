"""A GCN that assigns each patch to four named clusters: benign, and patterns 3, 4 and 5.

It is DiffPool's assignment with its clusters fixed in meaning. The assignment is the map, and the clusters' masses are
the tumour's share of the tissue and each pattern's share of the tumour.
"""

import itertools

import numpy as np
import torch
from torch import nn

from raygleason.config.schema import PatternSettings
from raygleason.graphs.spatial import SpatialGraph

# On the severity scale, pattern 5 begins this far above pattern 4.
PATTERN_5_GAP = 2.0


class PatternNetwork(nn.Module):
    """An ensemble's members side by side, so that one pass over the patches trains them all."""

    def __init__(self, inputs: int, members: int, settings: PatternSettings) -> None:
        super().__init__()
        self.neighbour_weight, width = settings.neighbour_weight, settings.width
        # Each member has two outputs: a tumour logit and a severity.
        self.linear = nn.Parameter(torch.zeros(inputs, members, 2))
        self.hidden = nn.Parameter(torch.randn(inputs, members, width))
        self.hidden_bias = nn.Parameter(torch.zeros(members, width))
        self.output = nn.Parameter(torch.zeros(members, width, 2))
        self.bias = nn.Parameter(torch.zeros(members, 2))

    def forward(self, graph: SpatialGraph, tumour_gain: float = 1) -> tuple[torch.Tensor, torch.Tensor]:
        """The tumour logits and the severities, each patches by members."""
        # A projection's components have unit variance on average. These have it in total, whatever their number.
        nodes, scale = graph.nodes.float(), graph.nodes.shape[1] ** -0.5
        hidden = torch.addmm(self.hidden_bias.flatten(), nodes, scale * self.hidden.flatten(1)).relu()
        own = torch.addmm(self.bias.flatten(), nodes, scale * self.linear.flatten(1))
        own = own + hidden @ torch.block_diag(*self.output)

        def propagate(values: torch.Tensor) -> torch.Tensor:
            return torch.lerp(values, graph.neighbourhood_means(values), self.neighbour_weight)

        tumour = propagate(tumour_gain * own[:, 0::2])
        # A benign neighbour has no pattern to contribute.
        weights = tumour.detach().sigmoid() + 1e-4
        return tumour, propagate(weights * own[:, 1::2]) / propagate(weights)


def pattern_probabilities(severity: torch.Tensor, seen: np.ndarray) -> torch.Tensor:
    """Of patterns 3, 4 and 5 given tumour, along a new last axis. One not `seen` in training gets none."""
    above_first = severity.sigmoid()
    above_second = above_first * (severity - PATTERN_5_GAP).sigmoid()
    at_least = [*(torch.ones_like(severity), above_first, above_second)[: seen.sum()], 0 * severity]
    of_seen = iter([lower - higher for lower, higher in itertools.pairwise(at_least)])
    return torch.stack([next(of_seen) if is_seen else 0 * severity for is_seen in seen], dim=-1)
