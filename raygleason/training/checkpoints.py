"""Training state, saved now and then so that a lost worker costs little."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import safetensors.torch
import torch

from raygleason.storage.location import Location


@dataclass(frozen=True)
class Checkpoint:
    """With no location, nothing is kept."""

    location: Location | None = None
    every_seconds: float = 30

    def __truediv__(self, name: str) -> "Checkpoint":
        return Checkpoint(self.location and self.location / name, self.every_seconds)

    def epochs(self, count: int, state: dict[str, torch.Tensor]) -> Iterator[int]:
        """The epochs still to do. `state` holds live tensors, which are restored in place and saved between epochs."""
        done, saved_at = 0, time.monotonic()
        if self.location and self.location.exists():
            saved = safetensors.torch.load(self.location.read())
            done = int(saved.pop("epochs_done"))
            for name, tensor in saved.items():
                state[name].copy_(tensor)
        for epoch in range(done, count):
            yield epoch
            if self.location and (time.monotonic() - saved_at > self.every_seconds or epoch + 1 == count):
                tensors = {name: tensor.cpu().contiguous() for name, tensor in state.items()}
                self.location.write(safetensors.torch.save(tensors | {"epochs_done": torch.tensor(epoch + 1)}))
                saved_at = time.monotonic()
