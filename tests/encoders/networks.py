"""Tiny networks with generated weights, saved and run as their makers do."""

import json
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
import transformers
from PIL import Image
from timm.layers import SwiGLUPacked
from timm.models import VisionTransformer
from torchvision import transforms

from raygleason.config.schema import EncoderSettings
from raygleason.encoders.inference import Encoder
from raygleason.encoders.weights import fetch_weights

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
HALF = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
HIBOU = (0.7068, 0.5755, 0.7220), (0.1950, 0.2316, 0.1816)
LUNIT = (0.70322989, 0.53606487, 0.66096631), (0.21716536, 0.26081574, 0.20723464)
LINEAR, CUBIC = transforms.InterpolationMode.BILINEAR, transforms.InterpolationMode.BICUBIC
TINY = {"embed_dim": 24, "depth": 1, "num_heads": 2}
TINY_HF = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
SWIGLU = {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU, "init_values": 1e-5}
REGISTERS = {"reg_tokens": 4, "no_embed_class": True}
PATCHES = np.random.default_rng(0).integers(0, 256, (2, 256, 256, 3), np.uint8)


def randomised(network):
    """Fresh registers, layer scales and norms are near 0 or 1, and would hide their own absence."""
    torch.manual_seed(0)
    for parameter in network.requires_grad_(False).parameters():
        parameter.normal_(std=0.02 if parameter.ndim == 4 else 0.4)
    return network.eval()


def vit(patch, **arguments):
    return randomised(VisionTransformer(**TINY | {"patch_size": patch, "num_classes": 0} | arguments))


def hf(kind, **arguments):
    return randomised(
        transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **TINY_HF | arguments))
    )


def prepared(statistics, resize=224, interpolation=LINEAR, crop=224):
    steps = transforms.Resize(resize, interpolation), transforms.CenterCrop(crop), transforms.ToTensor()
    transform = transforms.Compose([*steps, transforms.Normalize(*statistics)])
    return torch.stack([transform(Image.fromarray(patch)) for patch in PATCHES])


def with_mean(tokens, first_patch):
    return torch.cat([tokens[:, 0], tokens[:, first_patch:].mean(1)], dim=-1)


def embedded(**settings):
    settings = {key: str(value) if isinstance(value, Path) else value for key, value in settings.items()}
    return Encoder(fetch_weights(EncoderSettings(precision="fp32", **settings)))(PATCHES)


def assert_equal(ours, theirs):
    """Pillow and torch round a few resized pixels differently."""
    np.testing.assert_allclose(ours, theirs.detach(), atol=2e-3)


def timm_folder(folder, network, architecture, data=None, **arguments):
    folder.mkdir(exist_ok=True)
    safetensors.torch.save_file(network.state_dict(), folder / "model.safetensors")
    data = {"mean": HALF[0], "std": HALF[1], "input_size": [3, 224, 224]} if data is None else data
    config = {"architecture": architecture, "num_classes": 0, "model_args": TINY | arguments, "pretrained_cfg": data}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def hf_folder(folder, network, processor=None, **changes):
    network.save_pretrained(folder)
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))
    if processor:
        processor.save_pretrained(folder)
    return folder


def hibou():
    return hf("dinov2_with_registers", patch_size=14, use_swiglu_ffn=True, num_register_tokens=4)


def virchow(**arguments):
    return vit(14, mlp_ratio=5.3375, global_pool="", **SWIGLU | arguments)


# For each name, the makers' network and the makers' way to embed with it.
MAKERS = {
    "uni": (lambda: vit(16, init_values=1e-5), lambda model: model(prepared(IMAGENET))),
    "uni2-h": (
        lambda: vit(14, mlp_ratio=2.66667 * 2, reg_tokens=8, no_embed_class=True, **SWIGLU),
        lambda model: model(prepared(IMAGENET)),
    ),
    "virchow": (virchow, lambda model: with_mean(model(prepared(IMAGENET, 224, CUBIC)), 1)),
    "virchow2": (lambda: virchow(reg_tokens=4), lambda model: with_mean(model(prepared(IMAGENET, 224, CUBIC)), 5)),
    "h-optimus-0": (lambda: vit(14, mlp_ratio=5.33334, **SWIGLU, **REGISTERS), lambda model: model(prepared(OPTIMUS))),
    "prov-gigapath": (
        lambda: vit(16, mlp_ratio=5.33334, **SWIGLU),
        lambda model: model(prepared(IMAGENET, 256, CUBIC)),
    ),
    "phikon": (
        lambda: hf("vit", layer_norm_eps=1e-6),
        lambda model: model(prepared(IMAGENET)).last_hidden_state[:, 0],
    ),
    "phikon-v2": (lambda: hf("dinov2", patch_size=16), lambda model: model(prepared(IMAGENET)).last_hidden_state[:, 0]),
    "midnight": (
        lambda: hf("dinov2", patch_size=14, image_size=518, use_swiglu_ffn=True),
        lambda model: with_mean(model(prepared(HALF)).last_hidden_state, 1),
    ),
    "hibou-b": (hibou, lambda model: model(prepared(HIBOU, 224, CUBIC)).pooler_output),
    "hibou-l": (hibou, lambda model: model(prepared(HIBOU, 224, CUBIC)).pooler_output),
    "lunit-vits16": (lambda: vit(16), lambda model: model(prepared(LUNIT, 224, CUBIC))),
    "lunit-vits8": (lambda: vit(8), lambda model: model(prepared(LUNIT, 224, CUBIC))),
    "kaiko-vits16": (lambda: vit(16), lambda model: model(prepared(HALF))),
    "kaiko-vits8": (lambda: vit(8), lambda model: model(prepared(HALF))),
    "kaiko-vitb16": (lambda: vit(16), lambda model: model(prepared(HALF))),
    "kaiko-vitb8": (lambda: vit(8), lambda model: model(prepared(HALF))),
    "kaiko-vitl14": (
        lambda: vit(14, img_size=518, dynamic_img_size=True, init_values=1e-5, **REGISTERS),
        lambda model: model(prepared(HALF)),
    ),
}
