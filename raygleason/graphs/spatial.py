"""The graph that joins each patch to those beside it on the slide. Its cost is linear in the patches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.spatial import KDTree

from raygleason.graphs.sparse import SymmetricMatrix

# In patch sides: far enough for the eight patches around one on a grid.
RADIUS = 1.5
# Overlapping patches have more within that radius.
MAX_NEIGHBOURS = 28


@dataclass(frozen=True)
class SpatialGraph:
    """Patch i's neighbourhood, which includes itself, is the next `sizes[i]` of `columns`.

    `tissue` is the share of each patch that is tissue, and so its weight.
    """

    nodes: torch.Tensor
    tissue: torch.Tensor
    sizes: torch.Tensor
    columns: torch.Tensor

    @classmethod
    def of(
        cls, nodes: np.ndarray, xy: np.ndarray | None = None, side: float = 1, tissue: np.ndarray | None = None
    ) -> "SpatialGraph":
        """With no `xy`, each patch stands alone. Nodes are kept in half precision, since a fold holds a cohort's."""
        count = len(nodes)
        joined = sparse.eye_array(count, format="csr", dtype=bool)
        if xy is not None:
            _, nearest = KDTree(xy).query(xy, MAX_NEIGHBOURS + 1, distance_upper_bound=RADIUS * side)
            rows, ranks = np.nonzero(nearest < count)
            edges = sparse.csr_array((np.ones(len(rows), bool), (rows, nearest[rows, ranks])), joined.shape)
            joined = joined + edges + edges.T
        half = torch.from_numpy(nodes).clamp(-6e4, 6e4).half()
        weights = torch.ones(count) if tissue is None else torch.tensor(tissue)
        return cls(half, weights, torch.tensor(np.diff(joined.indptr)).int(), torch.tensor(joined.indices).int())

    @classmethod
    def joined(cls, graphs: Sequence["SpatialGraph"]) -> "SpatialGraph":
        """Several slides as one graph, with no edge between them."""
        offsets = np.cumsum([0, *map(len, graphs)]).tolist()
        return cls(
            torch.cat([graph.nodes for graph in graphs]).float(),
            torch.cat([graph.tissue for graph in graphs]),
            torch.cat([graph.sizes for graph in graphs]),
            torch.cat([graph.columns + offset for graph, offset in zip(graphs, offsets, strict=False)]),
        )

    def __len__(self) -> int:
        return len(self.nodes)

    def to(self, device: str) -> "SpatialGraph":
        return SpatialGraph(*(tensor.to(device) for tensor in vars(self).values()))

    def neighbourhood_means(self, values: torch.Tensor) -> torch.Tensor:
        if len(self.columns) == len(self):
            return values
        ones = torch.ones(len(self.columns), device=values.device)
        matrix = SymmetricMatrix(self.sizes.cumsum(0, dtype=torch.int32) - self.sizes, self.columns, ones)
        weights = self.tissue[:, None]
        sums = matrix @ torch.cat([values * weights, weights], dim=1)
        return sums[:, :-1] / sums[:, -1:]
