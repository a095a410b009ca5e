"""A transformers model from its tensors, with that library's classes and never the model's own code."""

import inspect
import math
import re
from functools import partial
from typing import Any

import torch
import transformers
from torch import nn

from raygleason.config.encoder_recipes import EncoderRecipe
from raygleason.config.schema import EncoderSettings, Pooling
from raygleason.encoders.network import Backbone, Input, pool, unknown_pooling
from raygleason.encoders.tensors import Tensors
from raygleason.messages.errors import InputError

POOLING: dict[str, Pooling] = {
    **dict.fromkeys(("vit", "deit", "vit_mae", "vit_msn", "dinov2", "dinov2_with_registers", "dinov3_vit"), "token"),
    **dict.fromkeys(("swin", "swinv2", "beit", "resnet", "regnet", "convnext", "convnextv2"), "pooled"),
    **dict.fromkeys(("clip", "clip_vision_model", "siglip", "siglip_vision_model"), "pooled"),
}
# Heads for classification or masked pretraining, and indices that older versions saved.
_NOT_NEEDED = re.compile(r"^(\w*classifier|decoder|lm_head)\.|(mask_token|position_ids|relative_position_index)$")
_PILLOW_FILTERS = {0: "nearest-exact", 2: "bilinear", 3: "bicubic"}


def from_recipe(recipe: EncoderRecipe, settings: EncoderSettings, tensors: Tensors) -> Backbone:
    config = recipe.transformers | settings.options
    for key in (key for key in tensors if key.endswith("embeddings.position_embeddings")):
        config["image_size"] = math.isqrt(tensors[key].shape[1] - 1) * config["patch_size"]
    pooling = settings.pooling or recipe.pooling
    return Backbone(_load(config, tensors, pooling), Input.of(recipe).under(settings), partial(_embed, pooling))


def from_config(
    config: dict[str, Any], preprocessor: dict[str, Any], settings: EncoderSettings, tensors: Tensors
) -> Backbone:
    kind = config.get("model_type")
    if kind not in transformers.CONFIG_MAPPING:
        raise InputError(
            f"{settings.name} is no timm or transformers model, and a model's own code is never run. "
            "Extract its features with its makers' tools, and give those in place of slides."
        )
    # A model that brings code of its own may not be what its type says.
    if not (pooling := settings.pooling or (None if "auto_map" in config else POOLING.get(str(kind)))):
        raise unknown_pooling(settings)
    input = _input(preprocessor).under(settings)
    config = config | settings.options | ({"mask_ratio": 0.0} if kind == "vit_mae" else {})
    return Backbone(_load(config, tensors, pooling), input, partial(_embed, pooling))


def _input(preprocessor: dict[str, Any]) -> Input:
    def side(size: int | dict[str, int] | None) -> int | None:
        return size.get("shortest_edge") or size.get("height") if isinstance(size, dict) else size

    resize = side(preprocessor.get("size"))
    size = (preprocessor.get("do_center_crop", True) and side(preprocessor.get("crop_size"))) or resize
    if size and size < 384 and preprocessor.get("crop_pct"):  # as ConvNeXt's processor has it, which ResNets share
        resize = int(size / preprocessor["crop_pct"])
    mean, std = preprocessor.get("image_mean"), preprocessor.get("image_std")
    mean, std = (mean, std) if preprocessor.get("do_normalize", True) else (0.0, 1.0)
    return Input(mean, std, size, resize or size, _PILLOW_FILTERS.get(preprocessor.get("resample", 2), "bicubic"))


def _load(values: dict[str, Any], tensors: Tensors, pooling: Pooling) -> nn.Module:
    config = transformers.CONFIG_MAPPING[values["model_type"]].from_dict(values)
    is_projected = values["model_type"] == "clip_vision_model" and "visual_projection.weight" in tensors
    kind: Any = transformers.MODEL_MAPPING[type(config)]
    kind = transformers.CLIPVisionModelWithProjection if is_projected else kind
    transformers.logging.set_verbosity_error()  # its report on the tensors repeats what is checked below
    transformers.logging.disable_progress_bar()
    network, report = kind.from_pretrained(
        None, config=config, state_dict=tensors, dtype=torch.float32, output_loading_info=True
    )
    for fault, keys in (("missing", report["missing_keys"]), ("unused", report["unexpected_keys"])):
        keys = [key for key in keys if not _NOT_NEEDED.search(key) and "num_batches" not in key]
        if keys := sorted(key for key in keys if pooling == "pooled" or "pooler" not in key):
            raise ValueError(f"Tensors are {fault}, such as {keys[0]}.")
    network.text_model = None  # CLIP's other half
    return network


def _embed(pooling: Pooling, network: Any, images: torch.Tensor) -> torch.Tensor:
    vision = getattr(network, "vision_model", network)
    config, side = vision.config, images.shape[-1]
    patches = (side // config.patch_size) ** 2 if isinstance(getattr(config, "patch_size", None), int) else math.inf
    extras: dict[str, Any] = {}
    if "interpolate_pos_encoding" in inspect.signature(vision.forward).parameters:
        extras["interpolate_pos_encoding"] = side != getattr(config, "image_size", side)
    if config.model_type == "vit_mae":  # even with nothing masked, it orders the tokens by this noise
        extras["noise"] = torch.arange(patches, device=images.device).expand(len(images), -1)
    output = vision(pixel_values=images, **extras)
    if pooling == "pooled":
        if getattr(output, "pooler_output", None) is None:
            raise InputError("This network has no pooled output. Set encoder.pooling to token, mean or token+mean.")
        return getattr(network, "visual_projection", nn.Identity())(output.pooler_output.flatten(1))
    tokens = output.last_hidden_state
    if tokens.ndim == 4:
        return pool(tokens.flatten(2).mT, 0, pooling)
    return pool(tokens, int(max(0, tokens.shape[1] - patches)), pooling)
