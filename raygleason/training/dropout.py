"""A quicker dropout."""

import torch


def dropout(nodes: torch.Tensor, rate: float) -> torch.Tensor:
    """PyTorch draws a number for each value, which is a third of a CPU step. One draw has bits enough for four."""
    draws = nodes.new_empty(nodes.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
    kept = draws.view(torch.int16)[: nodes.numel()].view(nodes.shape) >= int((rate - 0.5) * 2**16)
    return nodes * kept.to(nodes.dtype).mul_(1 / (1 - rate))
