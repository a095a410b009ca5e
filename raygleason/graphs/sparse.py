"""The product of a sparse symmetric matrix and a dense one."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import embedding_bag


@dataclass(frozen=True)
class SymmetricMatrix:
    """Compressed rows. Rows past the matrix's side hold padding, and are dropped from a product."""

    row_starts: torch.Tensor
    columns: torch.Tensor
    values: torch.Tensor

    def __matmul__(self, dense: torch.Tensor) -> torch.Tensor:
        return _Product.apply(self, dense)

    def times(self, dense: torch.Tensor) -> torch.Tensor:
        """The product without a gradient. A batch's graphs lie along the diagonal."""
        # A weighted embedding bag is this very product, and unlike torch.sparse it has no set-up cost.
        rows = dense.reshape(-1, dense.shape[-1])
        values = self.values.to(dense.dtype)
        product = embedding_bag(self.columns, rows, self.row_starts, mode="sum", per_sample_weights=values)
        return product[: len(rows)].view(dense.shape)


class _Product(torch.autograd.Function):
    """By symmetry the backward pass is the same product, so nothing is transposed or saved."""

    @staticmethod
    def forward(ctx: Any, matrix: SymmetricMatrix, dense: torch.Tensor) -> torch.Tensor:
        ctx.matrix = matrix
        return matrix.times(dense.detach())

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[None, torch.Tensor]:
        return None, ctx.matrix.times(gradient.contiguous())
