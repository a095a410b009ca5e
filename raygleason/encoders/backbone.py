"""A network built from its files by its recipe, or refused where that is in doubt."""

import contextlib
import pickle
from collections.abc import Iterator
from typing import Any

import safetensors.torch
import torch
from torch import nn
from torchvision.models import get_model

from raygleason.config.encoder_recipes import BACKBONES, IMAGENET_MEAN, IMAGENET_STD, RECIPES, recipe_in_use
from raygleason.config.schema import EncoderSettings
from raygleason.encoders.identity import CONFIG, PREPROCESSOR, TUNED, Weights, pooled_layer
from raygleason.encoders.network import Backbone, Input
from raygleason.encoders.tensors import Tensors, class_count, read_tensors
from raygleason.messages.errors import InputError


def load_backbone(weights: Weights) -> Backbone:
    with _explained(weights.id.settings):
        backbone = _build(weights)
        if layer := pooled_layer(weights.id.settings):
            for later in range(layer + 1, 5):
                backbone.network.set_submodule(f"layer{later}", nn.Identity())
        if TUNED in weights.files:
            backbone.load_state_dict(safetensors.torch.load(weights.files[TUNED].tobytes()))
    return backbone.eval()


def require_working(weights: Weights) -> None:
    """A wrong size or pooling shows only when a patch goes through."""
    with _explained(weights.id.settings), torch.no_grad():
        load_backbone(weights)(torch.zeros(1, 256, 256, 3, dtype=torch.uint8))


@contextlib.contextmanager
def _explained(settings: EncoderSettings) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except ModuleNotFoundError as error:
        raise InputError(f"{settings.name} needs {error.name}: pip install {error.name}") from error
    except pickle.UnpicklingError as error:  # torch's own message advises running the file's code
        raise InputError(
            f"The weights of {settings.name} are damaged, or hold more than tensors. "
            "Download them again, or save the state dict alone."
        ) from error
    except Exception as error:  # three libraries, each with its own errors for a file that does not fit
        raise InputError(
            f"The weights do not load into {settings.name}: {' '.join(str(error).split())[:300]} Check that "
            "encoder.name is their model's name, such as uni or hibou-b, and check encoder.weights and encoder.options."
        ) from error


def _build(weights: Weights) -> Backbone:
    # timm and transformers are slow to import, and the second is optional.
    settings, config = weights.id.settings, weights.json(CONFIG)
    if settings.name in BACKBONES and not config:
        return _torchvision(settings, read_tensors(weights))
    if settings.recipe_version == 1:
        from raygleason.encoders.format_1 import format_1_backbone

        return format_1_backbone(weights)
    tensors = read_tensors(weights)
    if recipe := recipe_in_use(settings):
        is_timm = not recipe.transformers or (recipe.architecture and "cls_token" in tensors)
    else:
        _require_rightly_named(settings, config, tensors)
        is_timm = not config or "architecture" in config
    if is_timm:
        from raygleason.encoders import timm_models

        if recipe:
            return timm_models.from_recipe(recipe, settings, tensors)
        return timm_models.from_config(config, settings, tensors)
    from raygleason.encoders import transformers_models

    if recipe:
        return transformers_models.from_recipe(recipe, settings, tensors)
    return transformers_models.from_config(config, weights.json(PREPROCESSOR), settings, tensors)


def _require_rightly_named(settings: EncoderSettings, config: dict[str, Any], tensors: Tensors) -> None:
    """No file says which pathology model it holds, so one that is built like any of them is not taken on trust."""
    architecture = config.get("architecture") if config else settings.name.partition(".")[0]
    alike = [
        recipe.name
        for recipe in RECIPES
        if (architecture and architecture == recipe.architecture)
        or (recipe.transformers and _outline(config) == _outline(recipe.transformers))
    ]
    place = settings.weights or settings.name
    # A revision means that the hub gave these files under this name, and none of those models has a classifier.
    if alike and not (settings.revision or class_count(tensors) or (settings.mean and settings.std)):
        name = alike[0] if len(alike) == 1 else "ITS_NAME"
        raise InputError(
            f"{place} is built like {' and '.join(alike)}. If it is such a model, use --set encoder.name={name} "
            f"--set encoder.weights={place}. If it is another, set encoder.mean and encoder.std."
        )
    if settings.name in BACKBONES and architecture != settings.name:
        raise InputError(f"{place} holds no {settings.name} in timm's layout. Set encoder.name to its model's name.")


def _outline(config: dict[str, Any]) -> tuple[object, ...]:
    """Hibou's own config calls it a plain DINOv2."""
    kind = config.get("model_type", "").removesuffix("_with_registers")
    return kind, config.get("hidden_size"), config.get("patch_size"), bool(config.get("use_swiglu_ffn"))


def _torchvision(settings: EncoderSettings, tensors: Tensors) -> Backbone:
    name = settings.name
    if settings.pooling not in (None, "pooled"):
        raise InputError(f"{name} pools its own output. Leave out encoder.pooling.")
    options = {"aux_logits": False, "transform_input": True, "init_weights": False} if name == "googlenet" else {}
    with torch.device("meta"):  # random weights would be drawn for nothing
        network = get_model(name, **options)
    network.set_submodule({"vgg19": "classifier.6", "densenet121": "classifier"}.get(name, "fc"), nn.Identity())
    heads = ("fc.", "classifier.6.", "classifier.weight", "classifier.bias", "aux")
    network.load_state_dict({key: each for key, each in tensors.items() if not key.startswith(heads)}, assign=True)
    return Backbone(network.float(), Input(IMAGENET_MEAN, IMAGENET_STD).under(settings, any_size=True))
