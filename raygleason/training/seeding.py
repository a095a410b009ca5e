"""One seed for NumPy and PyTorch."""

import numpy as np
import torch


def reseed(seed: list[int]) -> np.random.Generator:
    """Each epoch is given a seed of its own, so a checkpoint needs no generator state."""
    rng = np.random.default_rng(seed)
    torch_seed = int(rng.integers(2**63))
    torch.default_generator.manual_seed(torch_seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(torch_seed)
    return rng
