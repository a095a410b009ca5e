"""A fold's model as one safetensors file, so that loading it runs no code."""

from dataclasses import is_dataclass
from typing import Any

import numpy as np
import safetensors.numpy
from torch import nn


def save_parts(parts: dict[str, Any]) -> bytes:
    """Each part is a network, a dataclass of arrays or a dict of arrays. One that is None is left out."""
    arrays: dict[str, np.ndarray] = {}
    for part, value in parts.items():
        named = value.state_dict() if isinstance(value, nn.Module) else vars(value) if is_dataclass(value) else value
        arrays |= {f"{part}/{name}": np.ascontiguousarray(array) for name, array in (named or {}).items()}
    return safetensors.numpy.save(arrays)


def load_parts(content: bytes) -> dict[str, dict[str, np.ndarray]]:
    parts: dict[str, dict[str, np.ndarray]] = {}
    for key, array in sorted(safetensors.numpy.load(content).items()):
        part, _, name = key.partition("/")
        parts.setdefault(part, {})[name] = array
    return parts
