"""DiffPool on a sparse adjacency, equal to torch-geometric's `dense_diff_pool` taken one graph at a time."""

from typing import Any, NamedTuple

import torch

from raygleason.graphs.batch import Batch
from raygleason.graphs.sparse import SymmetricMatrix


class Coarsened(NamedTuple):
    nodes: torch.Tensor
    adjacency: torch.Tensor
    penalty: torch.Tensor
    masses: torch.Tensor


def diff_pool(nodes: torch.Tensor, logits: torch.Tensor, batch: Batch) -> Coarsened:
    """The clusters' features and adjacency, each graph's link loss plus entropy, and each cluster's share."""
    pooled, adjacency, overlap, entropy = _Pool.apply(nodes, logits, batch.mask, batch.adjacency)
    sizes = batch.mask.sum(dim=1)
    # ‖A − SSᵀ‖² = ‖A‖² − 2·tr(SᵀAS) + ‖SᵀS‖², so no n × n matrix is ever formed.
    squared = batch.edge_counts - 2 * adjacency.diagonal(dim1=1, dim2=2).sum(dim=1) + overlap.square().sum(dim=(1, 2))
    link = squared.clamp(min=1e-12).sqrt() / sizes.square()
    return Coarsened(pooled, adjacency, link + entropy / sizes, overlap.sum(dim=2) / sizes[:, None])


class _Pool(torch.autograd.Function):
    """SᵀZ, SᵀAS, SᵀS and the summed entropy.

    S is by far the step's largest tensor. Written out, the backward pass uses the symmetry of SᵀAS and SᵀS to halve
    their products, and works in one buffer where autograd would fill a dozen.
    """

    @staticmethod
    def forward(
        ctx: Any, nodes: torch.Tensor, logits: torch.Tensor, mask: torch.Tensor, adjacency: SymmetricMatrix
    ) -> tuple[torch.Tensor, ...]:
        log_share = logits.log_softmax(dim=-1)
        share = log_share.exp().mul_(mask[..., None].to(logits.dtype))
        reached = adjacency.times(share)
        ctx.save_for_backward(nodes, log_share, share, reached)
        entropy = -_row_dots(share, log_share).sum(dim=(1, 2), dtype=mask.dtype)
        products = (share.mT @ other for other in (nodes, reached, share))
        return *(product.to(mask.dtype) for product in products), entropy

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        nodes, log_share, share, reached = ctx.saved_tensors
        d_pooled, d_adjacency, d_overlap, d_entropy = (gradient.to(share.dtype) for gradient in gradients)
        d_share = log_share * -d_entropy[:, None, None]
        d_share.baddbmm_(nodes, d_pooled.mT)
        d_share.baddbmm_(reached, d_adjacency + d_adjacency.mT)
        d_share.baddbmm_(share, d_overlap + d_overlap.mT)
        return share @ d_pooled, d_share.sub_(_row_dots(d_share, share)).mul_(share), None, None


def _row_dots(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (a * b).sum(dim=-1, keepdim=True)
