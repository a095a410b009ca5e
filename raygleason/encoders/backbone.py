"""A network built from its files, with its own normalisation and input size."""

import io
import json
import tempfile
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn
from torch.nn.functional import interpolate

from raygleason.encoders.weights import BACKBONES, CONFIG, PREPROCESSOR, TUNED, WEIGHT_FILES, Weights, pooled_layer
from raygleason.messages.errors import InputError

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Backbone(nn.Module):
    """From uint8 patches, channels last, to embeddings. With no `side`, patches go in at their own size."""

    gain: torch.Tensor
    offset: torch.Tensor

    def __init__(self, network: nn.Module, mean: Any, std: Any, side: int | None) -> None:
        super().__init__()
        self.network, self.side, self.dtype = network, side, torch.float32
        mean, std = torch.tensor(mean).view(-1, 1, 1), torch.tensor(std).view(-1, 1, 1)
        self.register_buffer("gain", 1 / (255 * std), persistent=False)
        self.register_buffer("offset", -mean / std, persistent=False)

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        images = torch.addcmul(self.offset, patches.permute(0, 3, 1, 2), self.gain)
        if self.side not in (None, images.shape[-1]):
            images = interpolate(images, self.side, mode="bicubic", antialias=True)
        output = self.network(images.to(self.dtype, memory_format=torch.channels_last))
        if not isinstance(output, torch.Tensor):  # a transformers model's
            output = output.last_hidden_state
        # A transformer's class token, or a feature map's mean.
        return output[:, 0] if output.ndim == 3 else output.mean(dim=(2, 3)) if output.ndim == 4 else output


def load_backbone(weights: Weights) -> Backbone:
    try:
        backbone = _build(weights)
        if layer := pooled_layer(weights.id.settings):
            for later in range(layer + 1, 5):
                backbone.network.set_submodule(f"layer{later}", nn.Identity())
        if TUNED in weights.files:
            backbone.load_state_dict(safetensors.torch.load(weights.files[TUNED].tobytes()))
    except InputError:
        raise
    except Exception as error:  # three libraries, each with its own errors for a file that does not fit
        raise InputError(
            f"The weights do not load into {weights.id.settings.name}: {str(error)[:300]} "
            "Check encoder.name, encoder.weights and encoder.options."
        ) from error
    return backbone.eval()


def _build(weights: Weights) -> Backbone:
    name = weights.id.settings.name
    if name in BACKBONES and CONFIG not in weights.files:
        return Backbone(_torchvision(name, weights), IMAGENET_MEAN, IMAGENET_STD, None)
    with tempfile.TemporaryDirectory() as folder:
        for file, content in weights.files.items():
            content.tofile(Path(folder, file))
        return (_transformers if PREPROCESSOR in weights.files else _timm)(Path(folder), weights)


def _torchvision(name: str, weights: Weights) -> nn.Module:
    from torchvision.models import get_model

    if WEIGHT_FILES[0] in weights.files:
        state = safetensors.torch.load(weights.files[WEIGHT_FILES[0]].tobytes())
    else:
        state = torch.load(io.BytesIO(weights.files[WEIGHT_FILES[1]].data), map_location="cpu", weights_only=True)
    options = {"aux_logits": False, "transform_input": True, "init_weights": False} if name == "googlenet" else {}
    network = get_model(name, **options)
    network.set_submodule({"vgg19": "classifier.6", "densenet121": "classifier"}.get(name, "fc"), nn.Identity())
    heads = ("fc.", "classifier.6.", "classifier.weight", "classifier.bias", "aux")
    network.load_state_dict({key: value for key, value in state.items() if not key.startswith(heads)})
    return network


def _timm(folder: Path, weights: Weights) -> Backbone:
    import timm

    settings = weights.id.settings
    options: dict[str, Any] = dict(settings.options)
    # A config cannot hold a class, and the newer foundation models need these two.
    for key, module in (("mlp_layer", timm.layers), ("act_layer", nn)):
        if isinstance(options.get(key), str):
            options[key] = getattr(module, options[key], options[key])
    if CONFIG not in weights.files:
        options["pretrained_cfg_overlay"] = {"file": str(next(folder / n for n in WEIGHT_FILES if n in weights.files))}
    source = f"local-dir:{folder}" if CONFIG in weights.files else settings.name
    network = timm.create_model(source, pretrained=True, num_classes=0, **options)
    data = timm.data.resolve_model_data_config(network)
    side = None if settings.name in BACKBONES else options.get("img_size", data["input_size"][-1])
    return Backbone(network, data["mean"], data["std"], side)


def _transformers(folder: Path, weights: Weights) -> Backbone:
    try:
        from transformers import AutoModel
    except ImportError as error:
        raise InputError(f"{weights.id.settings.name} needs transformers: pip install transformers") from error

    network, report = AutoModel.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    if missing := [key for key in report["missing_keys"] if "pooler" not in key and "num_batches" not in key]:
        raise ValueError(f"{len(missing)} tensors are missing, such as {missing[0]}.")
    data = json.loads((folder / PREPROCESSOR).read_text())
    size = data.get("crop_size") or data["size"]
    side = size if isinstance(size, int) else size.get("height") or size["shortest_edge"]
    mean, std = (data["image_mean"], data["image_std"]) if data.get("do_normalize", True) else (0.0, 1.0)
    return Backbone(getattr(network, "vision_model", network), mean, std, side)
