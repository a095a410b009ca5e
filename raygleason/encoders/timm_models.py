"""A timm model from its tensors."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import timm
import torch
from torch import nn

from raygleason.config.encoder_recipes import BACKBONES, EncoderRecipe
from raygleason.config.schema import EncoderSettings, Pooling
from raygleason.encoders.network import Backbone, Input, pool, unknown_pooling
from raygleason.encoders.tensors import Tensors, class_count


def from_recipe(recipe: EncoderRecipe, settings: EncoderSettings, tensors: Tensors) -> Backbone:
    input = Input.of(recipe).under(settings)
    network = _load(str(recipe.architecture), recipe.timm | {"img_size": input.size} | settings.options, tensors)
    return Backbone(network, input, partial(_embed, settings, settings.pooling or recipe.pooling))


def from_config(config: dict[str, Any], settings: EncoderSettings, tensors: Tensors) -> Backbone:
    """With no config, the name is timm's. Only a name with a tag says which weights, and so which input, is meant."""
    architecture = config.get("architecture") or settings.name
    registered = timm.get_pretrained_cfg(architecture, allow_unregistered=False).to_dict()  # type: ignore[union-attr]
    data = config.get("pretrained_cfg", config) if config else registered if "." in settings.name else {}
    arguments: dict[str, Any] = (config.get("model_args") or {}) | settings.options
    if str(arguments.get("mlp_layer")).startswith("SwiGLU"):  # timm would gate it with GELU
        arguments.setdefault("act_layer", "SiLU")

    input = Input(data.get("mean"), data.get("std"))
    size: Any = arguments.get("img_size") or data.get("input_size")
    if size and settings.name not in BACKBONES:
        size = size if isinstance(size, int) else size[-1]
        resize = int(size / (data.get("crop_pct") or 1))
        input = Input(input.mean, input.std, size, resize, data.get("interpolation", "bicubic"))
    input = input.under(settings, any_size=settings.name in BACKBONES)
    if registered.get("fixed_input_size"):
        arguments["img_size"] = input.size
    return Backbone(_load(architecture, arguments, tensors), input, partial(_embed, settings, settings.pooling))


def with_classes(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A config cannot hold a class, so it names these two."""
    result = dict(arguments)
    for key, module in (("mlp_layer", timm.layers), ("act_layer", nn)):
        if isinstance(result.get(key), str):
            result[key] = getattr(module, result[key], result[key])
    return result


def _load(architecture: str, arguments: dict[str, Any], tensors: Tensors) -> nn.Module:
    # timm passes over missing and unused tensors whenever the head differs from the file's, so it gets the same head.
    heads = timm.get_pretrained_cfg_value(architecture, "classifier") or ()
    classes = class_count(tensors, [heads] if isinstance(heads, str) else heads)
    stem = tensors.get("patch_embed.proj.weight")
    source = {"state_dict": tensors, "num_classes": classes, "label_offset": 0}
    arguments = with_classes(arguments) | {"num_classes": classes}
    network: Any = timm.create_model(architecture, pretrained=True, pretrained_cfg_overlay=source, **arguments)
    network.pretrained_cfg.pop("state_dict")  # or the file's tensors stay in memory
    # It also resamples this one to fit.
    if stem is not None and stem.ndim == 4 and stem.shape != network.patch_embed.proj.weight.shape:
        raise ValueError(f"They are for tokens of {stem.shape[-1]} px.")
    if classes:
        network.reset_classifier(0)
    return network


def _embed(settings: EncoderSettings, pooling: Pooling | None, network: Any, images: torch.Tensor) -> torch.Tensor:
    if pooling in (None, "pooled"):
        if (output := network(images)).ndim != 2:
            raise unknown_pooling(settings)
        return output
    tokens = network.forward_features(images)
    if tokens.ndim == 4:
        tokens = tokens.flatten(1, 2) if getattr(network, "output_fmt", None) == "NHWC" else tokens.flatten(2).mT
    return pool(tokens, getattr(network, "num_prefix_tokens", 0), pooling)
