"""Write the fixed calibration of `encoder.precision=int8`. After a change, raise EMBEDDING_VERSION."""

from pathlib import Path

import cv2
import numpy as np
import safetensors.torch
import torch
from torch import nn

from raygleason.config.schema import Colour, EncoderSettings
from raygleason.encoders.inference import Encoder
from raygleason.encoders.int8 import CALIBRATION, Int8ResNet, block_names, has_relu
from raygleason.encoders.weights import fetch_weights
from raygleason.slides.generated import draw_slide
from raygleason.slides.reinhard import reinhard

GRADES = ((0, 0), (3, 4), (4, 5), (3, 3))
CORNERS = ((256, 256), (128, 200), (380, 300), (60, 300))


def generated_patches() -> torch.Tensor:
    slides = (draw_slide(*grade, seed, (1536, 1536))[0] for seed, grade in enumerate(GRADES))
    shrunk = (cv2.resize(each, (768, 768), interpolation=cv2.INTER_AREA) for each in slides)
    return torch.tensor(
        np.stack([reinhard(s[y : y + 256, x : x + 256].copy(), Colour()) for s in shrunk for y, x in CORNERS])
    )


@torch.no_grad()
def calibrate() -> dict[str, torch.Tensor]:
    """Each step's largest output in fp32; then, layer by layer, the bias that takes out the mean error of rounding."""
    backbone = Encoder(fetch_weights(EncoderSettings(layer=4, precision="fp32"))).backbone
    network, patches, calibration, means = backbone.network, generated_patches(), {}, {}
    convolutions = {name: each for name, each in network.named_modules() if isinstance(each, nn.Conv2d)}

    def record(name: str, output: torch.Tensor) -> None:
        calibration[f"{name}.range"] = (output.relu() if has_relu(name) else output).abs().max()
        if name in convolutions:
            means[name], calibration[f"{name}.bias"] = output.mean(dim=(0, 2, 3)), torch.zeros(output.shape[1])

    for name, layer in convolutions.items():
        layer.register_forward_hook(lambda _, inputs, output, name=name: record(name, output))
    # Fusing has traced the blocks away, so each one's output is read where it goes in next.
    names = block_names(network)
    for name, following in zip(names, [*(f"{each}.conv1" for each in names[1:]), "avgpool"], strict=True):
        network.get_submodule(following).register_forward_pre_hook(lambda _, inputs, name=name: record(name, inputs[0]))
    backbone(patches)

    def correct(name: str, step: nn.Module, inputs: tuple[torch.Tensor]) -> None:
        layer, (weight, bias) = convolutions[name], (step.weight(), step.bias())  # type: ignore[operator]
        rounded = nn.functional.conv2d(inputs[0].dequantize(), weight.dequantize(), bias, layer.stride, layer.padding)
        calibration[f"{name}.bias"] = means[name] - rounded.mean(dim=(0, 2, 3))
        step.set_weight_bias(weight, bias + calibration[f"{name}.bias"])  # type: ignore[operator]

    backbone.network = integers = Int8ResNet(network, calibration)
    for name in convolutions:
        integers.steps[name].register_forward_pre_hook(lambda step, inputs, name=name: correct(name, step, inputs))
    backbone(patches)
    return calibration


if __name__ == "__main__":
    Path(str(CALIBRATION)).write_bytes(safetensors.torch.save(calibrate()))
