"""A network with what comes before it and after it: resizing, normalisation and pooling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import nn
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2.functional import center_crop, resize

from raygleason.config.encoder_recipes import EncoderRecipe
from raygleason.config.schema import EncoderSettings, Pooling
from raygleason.messages.errors import InputError

Embed = Callable[[nn.Module, torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class Input:
    """Patches are resized to `resize` and cropped to `size`. With neither, they go in at their own size."""

    mean: Sequence[float] | float | None = None
    std: Sequence[float] | float | None = None
    size: int | None = None
    resize: int | None = None
    interpolation: str = "bicubic"

    @classmethod
    def of(cls, recipe: EncoderRecipe) -> "Input":
        return cls(recipe.mean, recipe.std, recipe.size, recipe.resize, recipe.interpolation)

    def under(self, settings: EncoderSettings, any_size: bool = False) -> "Input":
        """With the user's settings in place of the model's own. Nothing is guessed."""
        result = replace(self, mean=settings.mean or self.mean, std=settings.std or self.std)
        result = replace(result, size=settings.size, resize=settings.size) if settings.size else result
        needed = ("mean", "std") if any_size else ("mean", "std", "size")
        if unknown := [f"encoder.{name}" for name in needed if getattr(result, name) is None]:
            raise InputError(
                f"The files of {settings.weights or settings.name} do not say what input the model expects. Set "
                f"{', '.join(unknown)} as its makers give them, or give its short name as encoder.name if it has one."
            )
        return result


class Backbone(nn.Module):
    """From uint8 patches, channels last, to embeddings."""

    gain: torch.Tensor
    offset: torch.Tensor

    def __init__(
        self, network: nn.Module, input: Input, embed: Embed = lambda network, images: network(images)
    ) -> None:
        super().__init__()
        self.network, self.input, self.embed, self.dtype = network, input, embed, torch.float32
        mean, std = torch.tensor(input.mean).view(-1, 1, 1), torch.tensor(input.std).view(-1, 1, 1)
        self.register_buffer("gain", 1 / (255 * std), persistent=False)
        self.register_buffer("offset", -mean / std, persistent=False)

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        images = patches.permute(0, 3, 1, 2)
        if self.input.size:
            images = resize(images, self.input.resize, InterpolationMode(self.input.interpolation))
            images = center_crop(images, self.input.size)
        images = torch.addcmul(self.offset, images, self.gain)
        return self.embed(self.network, images.to(self.dtype, memory_format=torch.channels_last))


def pool(tokens: torch.Tensor, leading: int, pooling: Pooling) -> torch.Tensor:
    """`leading` tokens, the class token first and then any registers, come before the patches'."""
    if pooling != "mean" and not leading:
        raise InputError("This network has no class token. Set encoder.pooling to mean or pooled.")
    if pooling == "token":
        return tokens[:, 0]
    mean = tokens[:, leading:].mean(dim=1)
    return mean if pooling == "mean" else torch.cat([tokens[:, 0], mean], dim=1)


def unknown_pooling(settings: EncoderSettings) -> InputError:
    return InputError(
        f"The files of {settings.weights or settings.name} do not say how its output is pooled. Set encoder.pooling to "
        "token, mean or token+mean as its makers do, or give its short name as encoder.name if it has one."
    )
