"""Patches to embeddings, as fast as the hardware allows."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import nn

from raygleason.encoders.backbone import load_backbone
from raygleason.encoders.fusion import fused
from raygleason.encoders.weights import BACKBONES, Weights
from raygleason.errors import RaygleasonError
from raygleason.precision import fast_dtype

CPU_BATCH, GPU_BATCH = 8, 256
# cuDNN tunes itself for each batch size, so a slide's last batch is rounded up to a multiple of this.
GPU_BATCH_STEP = 64


class Encoder:
    def __init__(self, weights: Weights, device: str = "cpu", threads: int = 1) -> None:
        self.device, self._threads = torch.device(device), threads
        self.batch_size = GPU_BATCH if self.device.type == "cuda" else CPU_BATCH
        self.backbone = backbone = load_backbone(weights)
        if weights.id.settings.name in BACKBONES and any(isinstance(m, nn.BatchNorm2d) for m in backbone.modules()):
            backbone.network = fused(backbone.network, self.device)
        if weights.id.settings.precision == "auto":
            backbone.dtype = fast_dtype(self.device)
        backbone.to(self.device).network.to(backbone.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        # Whole batches on single threads never wait for each other, so they share cores well with the readers.
        self._pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
        if self.device.type == "cuda":
            torch.backends.cudnn.benchmark = True
            self._copy_stream = torch.cuda.Stream()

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
        batches = [patches[start : start + self.batch_size] for start in range(0, len(patches), self.batch_size)]
        if self.device.type == "cpu":
            embeddings = list(self._pool.map(lambda batch: self._forward(torch.tensor(batch)), batches))
        else:
            embeddings = [self._forward(self._to_gpu(self._pin(batch))) for batch in batches]
        return torch.cat(embeddings)[: len(patches)].float().cpu().numpy()

    @torch.inference_mode()
    def _forward(self, batch: torch.Tensor) -> torch.Tensor:
        return self.backbone(batch)

    def _pin(self, batch: np.ndarray) -> torch.Tensor:
        length = len(batch) + -len(batch) % min(GPU_BATCH_STEP, self.batch_size)
        pinned = torch.empty((length, *batch.shape[1:]), dtype=torch.uint8, pin_memory=True)
        parts = (np.array_split(array, self._threads) for array in (pinned.numpy()[: len(batch)], batch))
        list(self._pool.map(np.copyto, *parts))
        return pinned

    def _to_gpu(self, pinned: torch.Tensor) -> torch.Tensor:
        """The copy has a stream of its own, so it runs while the batch before is still in the network."""
        with torch.cuda.stream(self._copy_stream):
            batch = pinned.to(self.device, non_blocking=True)
        torch.cuda.current_stream().wait_stream(self._copy_stream)
        batch.record_stream(torch.cuda.current_stream())
        return batch
