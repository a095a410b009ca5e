"""The network that gives a slide one score, higher for a higher grade."""

from typing import NamedTuple

import torch
from torch import nn
from torch.nn.functional import linear
from torch_geometric.nn import DenseGCNConv

from raygleason.config.schema import ModelSettings
from raygleason.graphs.batch import Batch
from raygleason.models.graph.diffpool import diff_pool
from raygleason.training.dropout import dropout
from raygleason.training.precision import fast_dtype

MANY_CLUSTERS = 64


class Output(NamedTuple):
    score: torch.Tensor
    penalty: torch.Tensor
    cluster_logits: torch.Tensor | None = None


class GraphNetwork(nn.Module):
    """GCN layers, DiffPool, one more GCN layer on the clusters, a mean and a linear head."""

    def __init__(self, inputs: int, clusters: int, settings: ModelSettings) -> None:
        super().__init__()
        self.settings = settings
        width = settings.width
        self.layers = nn.ModuleList(DenseGCNConv(width if i else inputs, width) for i in range(settings.layers))
        if settings.diffpool:
            self.assign = DenseGCNConv(width, clusters)
            # A mean straight after DiffPool would not depend on the assignment.
            self.coarse = DenseGCNConv(width, width)
        self.head = nn.Linear(width, 1)

    def forward(self, batch: Batch) -> Output:
        nodes = batch.propagated
        for depth, layer in enumerate(self.layers):
            nodes = batch.normalised @ nodes if depth else nodes
            if self.training and self.settings.dropout:
                nodes = dropout(nodes, self.settings.dropout)
            nodes = _transform(layer, nodes).relu_()
        sizes = batch.mask.sum(dim=1)[:, None, None]
        if not self.settings.diffpool:
            mean = (batch.mask[:, None] @ nodes / sizes)[:, 0]
            return Output(self.head(mean)[:, 0], torch.zeros_like(sizes[:, 0, 0]))

        # With many clusters, the assignment is most of a training step. Grading is always in full precision.
        is_heavy = self.training and self.assign.out_channels >= MANY_CLUSTERS
        dtype = fast_dtype(nodes.device) if is_heavy else nodes.dtype
        logits = _transform(self.assign, (batch.normalised @ nodes).to(dtype))
        clusters, adjacency, penalty, masses = diff_pool(nodes.to(dtype), logits, batch)
        if self.settings.balance_clusters:
            # The entropy term alone is lowest with every patch in one cluster. This one rewards using them all.
            usage = masses.mean(dim=0)
            penalty = penalty + (usage * (usage + 1e-9).log()).sum()
        if self.settings.size_invariant:
            # Clusters hold sums, which would let the amount of tissue stand in for the grade.
            per_cluster = sizes / clusters.shape[1]
            clusters, adjacency = clusters / per_cluster, adjacency / per_cluster
        # The layer's own way of setting self-loops cannot be captured in a CUDA graph.
        loops = torch.eye(clusters.shape[1], dtype=torch.bool, device=clusters.device)
        clusters = self.coarse(clusters, adjacency.masked_fill(loops, 1), add_loop=False).relu()
        return Output(self.head(clusters.mean(dim=1))[:, 0], penalty, logits)


def _transform(layer: DenseGCNConv, propagated: torch.Tensor) -> torch.Tensor:
    """A GCN layer's weights, applied after the sparse propagation that stands in for its dense one."""
    return linear(propagated, layer.lin.weight.to(propagated.dtype), layer.bias.to(propagated.dtype))
