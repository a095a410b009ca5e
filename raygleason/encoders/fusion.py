"""A convolutional network with fewer passes over memory."""

import operator

import torch
from torch import fx, nn
from torch.fx.experimental.optimization import fuse


def fused(network: nn.Module, device: torch.device) -> nn.Module:
    """Batch norm is folded into the convolutions. On a GPU, bias, shortcut and ReLU join them too."""
    traced = fuse(network, inplace=True)
    if device.type != "cuda" or not isinstance(traced, fx.GraphModule):
        return traced

    def is_a(kind: type, node: fx.Node) -> bool:
        return node.op == "call_module" and isinstance(traced.get_submodule(str(node.target)), kind)

    for relu in [node for node in traced.graph.nodes if is_a(nn.ReLU, node)]:
        [before] = relu.all_input_nodes
        convolution, *shortcut = before.all_input_nodes if before.target in (operator.add, operator.iadd) else [before]
        if is_a(nn.Conv2d, convolution) and len(before.users) == len(convolution.users) == 1:
            layer = traced.get_submodule(str(convolution.target))
            if layer.bias is not None:
                traced.add_submodule(f"fused_{relu.name}", _ConvolutionReLU(layer))  # type: ignore[arg-type]
                relu.target, relu.args = f"fused_{relu.name}", (*convolution.args, *shortcut)
    traced.graph.eliminate_dead_code()
    traced.recompile()
    return traced


class _ConvolutionReLU(nn.Module):
    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: torch.Tensor, shortcut: torch.Tensor | None = None) -> torch.Tensor:
        layer = self.layer
        settings = layer.bias, layer.stride, layer.padding, layer.dilation, layer.groups
        if shortcut is None:
            return torch.cudnn_convolution_relu(x, layer.weight, *settings)  # type: ignore[arg-type]
        return torch.cudnn_convolution_add_relu(x, layer.weight, shortcut, 1, *settings)  # type: ignore[arg-type]
