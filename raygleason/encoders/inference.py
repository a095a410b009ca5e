"""Patches to embeddings, as fast as the hardware allows."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import nn
from torch.fx.experimental.optimization import fuse

from raygleason.config.encoder_recipes import BACKBONES, recipe_in_use
from raygleason.config.schema import EncoderSettings
from raygleason.encoders.backbone import load_backbone
from raygleason.encoders.identity import Weights
from raygleason.encoders.int8 import Int8ResNet
from raygleason.messages.errors import RaygleasonError
from raygleason.training.precision import fast_dtype

CPU_BATCH, GPU_BATCH = 4, 256


class Encoder:
    def __init__(self, weights: Weights, device: str = "cpu", threads: int = 1) -> None:
        is_int8 = weights.id.settings.precision == "int8"
        self.device = torch.device("cpu" if is_int8 else device)
        self.batch_size = GPU_BATCH if self.device.type == "cuda" else CPU_BATCH
        self.backbone = backbone = load_backbone(weights)
        if weights.id.settings.name in BACKBONES and any(isinstance(m, nn.BatchNorm2d) for m in backbone.modules()):
            backbone.network = fuse(backbone.network, inplace=True)  # batch norm goes into the convolutions
        self.mixed = mixed_precision(weights.id.settings, self.device)
        if weights.id.settings.precision == "auto" and not recipe_in_use(weights.id.settings):
            backbone.dtype = fast_dtype(self.device)
        backbone.to(self.device).network.to(backbone.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if is_int8:
            backbone.network = Int8ResNet(backbone.network)
        self.threads = threads if self.device.type == "cpu" else 1
        self._pool = ThreadPoolExecutor(self.threads, initializer=_use_one_thread)

    def __call__(self, patches: np.ndarray) -> np.ndarray:
        while True:
            try:
                return self._embed(patches)
            except torch.OutOfMemoryError as error:
                if self.batch_size == 1:
                    raise RaygleasonError(
                        "The GPU has no memory for even one patch. Free it, or use another."
                    ) from error
                self.batch_size //= 2
                torch.cuda.empty_cache()

    def _embed(self, patches: np.ndarray) -> np.ndarray:
        # Each thread gets as many batches as the others, so that none is idle at the end.
        count = self.threads * math.ceil(len(patches) / self.batch_size / self.threads)
        batches = np.array_split(patches, min(count, len(patches)))
        # On a CPU, whole batches on single threads never wait for each other, so they share cores well with readers.
        apply = self._pool.map if self.device.type == "cpu" else map
        callers_threads = torch.get_num_threads()
        try:
            return torch.cat(list(apply(self._forward, batches))).float().cpu().numpy()
        finally:
            torch.set_num_threads(callers_threads)  # the pool's count also became that of the caller's future threads

    @torch.inference_mode()
    def _forward(self, batch: np.ndarray) -> torch.Tensor:
        with torch.autocast(self.device.type, self.mixed, enabled=self.mixed is not None):
            return self.backbone(torch.tensor(batch, device=self.device))


def _use_one_thread() -> None:
    torch.get_num_threads()  # a thread's first call takes the process's count, and would undo the next line
    torch.set_num_threads(1)


def mixed_precision(settings: EncoderSettings, device: torch.device) -> torch.dtype | None:
    """A pathology model keeps float32 weights, and on a GPU computes in its recipe's type."""
    recipe = recipe_in_use(settings)
    if not recipe or settings.precision == "fp32" or device.type != "cuda":
        return None
    dtype = fast_dtype(device) if recipe.gpu_precision == "bfloat16" else getattr(torch, recipe.gpu_precision)
    return None if dtype == torch.float32 else dtype
