"""A slide's graph, with its adjacency normalised once and its first propagation done."""

from dataclasses import dataclass

import numpy as np
import torch
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from raygleason.config.schema import GraphSettings
from raygleason.features.bag import Bag
from raygleason.graphs.edges import nearest_edges, threshold_edges
from raygleason.graphs.projection import Projection
from raygleason.graphs.sparse import SymmetricMatrix


@dataclass(frozen=True)
class Graph:
    """Row i of Â has `row_lengths[i]` entries, its self-loop among them. `propagated` is ÂX."""

    propagated: torch.Tensor
    row_lengths: torch.Tensor
    columns: torch.Tensor
    weights: torch.Tensor
    is_edge: torch.Tensor

    @classmethod
    def from_matrix(cls, nodes: np.ndarray, joined: np.ndarray) -> "Graph":
        looped = joined | np.eye(len(nodes), dtype=bool)
        index = torch.from_numpy(np.stack(np.nonzero(looped)))
        x = torch.from_numpy(nodes)
        _, weights = gcn_norm(index, num_nodes=len(nodes), add_self_loops=False, dtype=x.dtype)
        row_lengths = torch.from_numpy(looped.sum(axis=1))
        adjacency = SymmetricMatrix(row_lengths.cumsum(0) - row_lengths, index[1], weights)
        return cls(adjacency @ x, row_lengths, index[1].to(torch.int16), weights, index[0] != index[1])

    @classmethod
    def without_edges(cls, nodes: np.ndarray) -> "Graph":
        ones = torch.ones(len(nodes), dtype=torch.long)
        return cls(torch.from_numpy(nodes), ones, torch.arange(len(nodes), dtype=torch.int32), ones.float(), ones == 0)

    def __len__(self) -> int:
        return len(self.row_lengths)


def build_graph(bag: Bag, projection: Projection, settings: GraphSettings) -> Graph:
    return graph_of_nodes(projection.nodes(bag.features), bag.xy, projection, settings)


def graph_of_nodes(nodes: np.ndarray, xy: np.ndarray | None, projection: Projection, settings: GraphSettings) -> Graph:
    match settings.edges:
        case "threshold":
            joined = threshold_edges(projection.metric_space(nodes), settings.threshold)
        case "knn":
            joined = nearest_edges(projection.metric_space(nodes), settings.neighbours)
        case "spatial":
            assert xy is not None, "features without coordinates are refused before training"
            joined = nearest_edges(xy, settings.neighbours)
        case _:
            return Graph.without_edges(nodes)
    return Graph.from_matrix(nodes, joined)
