"""The tensors of a weights file."""

import io
from collections.abc import Sequence
from typing import Any

import safetensors.torch
import torch

from raygleason.encoders.identity import WEIGHT_FILES, Weights

Tensors = dict[str, torch.Tensor]

# Of DINO, iBOT and DINOv2.
_TRAINING_HEADS = ("dino_head.", "ibot_head.", "head.mlp.", "head.last_layer")


def read_tensors(weights: Weights) -> Tensors:
    """Without what a training script puts around them. No pickled code is run."""
    state: Any
    if WEIGHT_FILES[0] in weights.files:
        state = safetensors.torch.load(weights.files[WEIGHT_FILES[0]].tobytes())
    else:
        state = torch.load(io.BytesIO(weights.files[WEIGHT_FILES[1]].data), map_location="cpu", weights_only=True)
    state = next((state[key] for key in ("teacher", "state_dict", "model") if key in state), state)
    state = {key.removeprefix("module."): value for key, value in state.items()}
    if "backbone.cls_token" in state:
        state = {key.removeprefix("backbone."): value for key, value in state.items()}
        state = {key: value for key, value in state.items() if not key.startswith(_TRAINING_HEADS)}
    return state


def class_count(tensors: Tensors, heads: Sequence[str] = ()) -> int:
    """The outputs of the classification head, which has one of these names or a usual one. 0 with none."""
    names = (f"{head}.weight" for head in (*heads, "head", "classifier"))
    return next((len(tensors[name]) for name in names if name in tensors), 0)
