"""timm and transformers models as 0.1.0 ran them. Some are run wrongly, but graders were trained on the result."""

import tempfile
from pathlib import Path

import torch
from torch.nn.functional import interpolate

from raygleason.config.encoder_recipes import BACKBONES
from raygleason.encoders.identity import CONFIG, PREPROCESSOR, WEIGHT_FILES, Weights
from raygleason.encoders.network import Backbone, Input
from raygleason.encoders.timm_models import with_classes


class Format1Backbone(Backbone):
    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        images = torch.addcmul(self.offset, patches.permute(0, 3, 1, 2), self.gain)
        if self.input.size not in (None, images.shape[-1]):
            images = interpolate(images, self.input.size, mode="bicubic", antialias=True)
        output = self.network(images.to(self.dtype, memory_format=torch.channels_last))
        if not isinstance(output, torch.Tensor):  # a transformers model's
            output = output.last_hidden_state
        # A transformer's first token, or a feature map's mean.
        return output[:, 0] if output.ndim == 3 else output.mean(dim=(2, 3)) if output.ndim == 4 else output


def format_1_backbone(weights: Weights) -> Backbone:
    with tempfile.TemporaryDirectory() as folder:
        for file, content in weights.files.items():
            content.tofile(Path(folder, file))
        return (_transformers if PREPROCESSOR in weights.files else _timm)(Path(folder), weights)


def _timm(folder: Path, weights: Weights) -> Backbone:
    import timm

    settings = weights.id.settings
    options = with_classes(settings.options)
    if CONFIG not in weights.files:
        options["pretrained_cfg_overlay"] = {"file": str(next(folder / n for n in WEIGHT_FILES if n in weights.files))}
    source = f"local-dir:{folder}" if CONFIG in weights.files else settings.name
    network = timm.create_model(source, pretrained=True, num_classes=0, **options)
    data = timm.data.resolve_model_data_config(network)
    side = None if settings.name in BACKBONES else options.get("img_size", data["input_size"][-1])
    return Format1Backbone(network, Input(data["mean"], data["std"], side))


def _transformers(folder: Path, weights: Weights) -> Backbone:
    from transformers import AutoModel

    network, report = AutoModel.from_pretrained(
        folder, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
    )
    if missing := [key for key in report["missing_keys"] if "pooler" not in key and "num_batches" not in key]:
        raise ValueError(f"{len(missing)} tensors are missing, such as {missing[0]}.")
    data = weights.json(PREPROCESSOR)
    size = data.get("crop_size") or data["size"]
    side = size if isinstance(size, int) else size.get("height") or size["shortest_edge"]
    mean, std = (data["image_mean"], data["image_std"]) if data.get("do_normalize", True) else (0.0, 1.0)
    return Format1Backbone(getattr(network, "vision_model", network), Input(mean, std, side))
