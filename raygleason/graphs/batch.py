"""Graphs kept on one device, and batches gathered from them there."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from raygleason.graphs.graph import Graph
from raygleason.graphs.sparse import SymmetricMatrix

# Unused adjacency entries are spread over this many rows, since a GPU sums each row serially.
PADDING_ROWS = 4096


@dataclass(frozen=True)
class Batch:
    """Graphs padded to one length. `mask` is 1 for a patch and 0 for padding."""

    propagated: torch.Tensor
    mask: torch.Tensor
    normalised: SymmetricMatrix
    adjacency: SymmetricMatrix
    edge_counts: torch.Tensor

    @classmethod
    def of_single_nodes(cls, nodes: torch.Tensor, weight: float) -> "Batch":
        """A graph for each node, in which it counts `weight` times."""
        rows, ones = torch.arange(len(nodes)), torch.ones(len(nodes))
        identity, empty = (SymmetricMatrix(rows, rows, values) for values in (ones, 0 * ones))
        return cls(nodes[:, None], weight * ones[:, None], identity, empty, 0 * ones)


class GraphSet:
    def __init__(self, graphs: Sequence[Graph], device: torch.device | str = "cpu") -> None:
        def joined(field: str) -> torch.Tensor:
            return torch.cat([getattr(graph, field) for graph in graphs]).to(device)

        self.device = torch.device(device)
        self.propagated, self.row_lengths = joined("propagated"), joined("row_lengths")
        self.columns, self.weights, self.is_edge = joined("columns"), joined("weights"), joined("is_edge")
        self.sizes = torch.tensor([len(graph) for graph in graphs], device=device)
        self.entries = torch.tensor([len(graph.columns) for graph in graphs], device=device)
        self._first_node = self.sizes.cumsum(0) - self.sizes
        self._first_entry = self.entries.cumsum(0) - self.entries

    def __len__(self) -> int:
        return len(self.sizes)

    def capacity(self, batch_size: int) -> tuple[int, int]:
        """A length and an entry count that hold any batch, even one filled up with repeats."""
        return int(self.sizes.max()), batch_size * int(self.entries.max())

    def batch(self, ids: torch.Tensor, capacity: tuple[int, int] | None = None) -> Batch:
        """With a `capacity`, no shape depends on the data, so a CUDA graph can replay this."""
        sizes, entries = self.sizes[ids], self.entries[ids]
        length, entry_count = capacity or (int(sizes.max()), int(entries.sum()))

        position = torch.arange(length, device=self.device)
        present = position < sizes[:, None]
        node = (self._first_node[ids, None] + position) * present
        row_lengths = (self.row_lengths[node] * present).flatten()
        row_starts = row_lengths.cumsum(0) - row_lengths

        ends = entries.cumsum(0)
        entry = torch.arange(entry_count, device=self.device)
        slot = torch.searchsorted(ends[:-1], entry, right=True)
        source = (entry + (self._first_entry[ids] - ends + entries)[slot]) * (entry < ends[-1])
        columns = self.columns[source] + slot * length
        if capacity:
            spare = torch.arange(PADDING_ROWS, device=self.device) * (entry_count - ends[-1]) // PADDING_ROWS
            row_starts = torch.cat([row_starts, ends[-1] + spare])

        dtype = self.propagated.dtype
        return Batch(
            propagated=self.propagated.index_select(0, node.flatten()).view(len(ids), length, -1),
            mask=present.to(dtype),
            normalised=SymmetricMatrix(row_starts, columns, self.weights[source]),
            adjacency=SymmetricMatrix(row_starts, columns, self.is_edge[source].to(dtype)),
            edge_counts=(entries - sizes).to(dtype),
        )
