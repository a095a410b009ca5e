"""ResNet34 in 8-bit integers, which is twice as fast on a CPU.

Its calibration is a file beside this one, made once from generated tissue by `python -m benchmarks.calibrate_int8`, so
no embedding depends on the cohort.
"""

import platform
import warnings
from importlib.resources import files

import safetensors.torch
import torch
from torch import nn
from torch.ao.nn import quantized
from torch.ao.nn.intrinsic.quantized import ConvReLU2d

from raygleason.encoders.tensors import Tensors

CALIBRATION = files(__package__) / "int8-resnet34.safetensors"
# Without VNNI, a CPU adds pairs of products in 16 bits, which 8-bit weights would overflow.
LARGEST_WEIGHT = 63
# ImageNet's normalisation takes pixels to between -2.12 and 2.64.
INPUT_SCALE, INPUT_ZERO = 4.76 / 255, 114


class Int8ResNet(nn.Module):
    """From a ResNet whose batch norms are fused. The calibration has each step's output range and bias correction."""

    def __init__(self, network: nn.Module, calibration: Tensors | None = None) -> None:
        super().__init__()
        calibration = safetensors.torch.load(CALIBRATION.read_bytes()) if calibration is None else calibration
        self.blocks, self.pool = block_names(network), network.get_submodule("maxpool")
        self.steps: dict[str, nn.Module] = {}
        engine = torch.backends.quantized.engine
        torch.backends.quantized.engine = "onednn" if platform.machine() == "x86_64" else "qnnpack"
        try:
            for name, layer in network.named_modules():
                if isinstance(layer, nn.Conv2d):
                    self.steps[name] = _convolution(name, layer, calibration)
        finally:
            torch.backends.quantized.engine = engine
        for name in self.blocks:
            self.steps[name] = adder = quantized.QFunctional()
            adder.scale, adder.zero_point = calibration[f"{name}.range"].item() / 255, 0

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        steps = self.steps
        x = self.pool(steps["conv1"](torch.quantize_per_tensor(images, INPUT_SCALE, INPUT_ZERO, torch.quint8)))
        for name in self.blocks:
            shortcut = steps[key](x) if (key := f"{name}.downsample.0") in steps else x
            x = steps[name].add_relu(shortcut, steps[f"{name}.conv2"](steps[f"{name}.conv1"](x)))  # type: ignore[operator]
        return x.dequantize().mean(dim=(2, 3))


def block_names(network: nn.Module) -> list[str]:
    return [name for name, each in network.named_modules() if hasattr(each, "conv2")]


def has_relu(convolution: str) -> bool:
    return convolution.endswith("conv1")


def _convolution(name: str, layer: nn.Conv2d, calibration: Tensors) -> nn.Module:
    assert layer.bias is not None
    weight, top = layer.weight.detach(), calibration[f"{name}.range"].item()
    scales = weight.abs().amax(dim=(1, 2, 3)).clamp(min=1e-12).double() / LARGEST_WEIGHT
    kind = ConvReLU2d if has_relu(name) else quantized.Conv2d
    with warnings.catch_warnings(action="ignore"):  # these tensors are deprecated, and torch is capped while they last
        step = kind(layer.in_channels, layer.out_channels, layer.kernel_size, layer.stride, layer.padding)
        integers = torch.quantize_per_channel(
            weight, scales, torch.zeros(len(scales), dtype=torch.long), 0, torch.qint8
        )
        step.set_weight_bias(integers, layer.bias.detach() + calibration[f"{name}.bias"])
    step.scale, step.zero_point = (top / 255, 0) if has_relu(name) else (top / 127, 128)
    return step
