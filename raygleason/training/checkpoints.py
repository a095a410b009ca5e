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


def adam_state(optimiser: torch.optim.Adam, parameters: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """The live tensors of the weights and the optimiser, whose state must exist before it can be restored in place."""
    state: dict[str, torch.Tensor] = {}
    for name, parameter in parameters.items():
        step = torch.tensor(0.0, device=parameter.device if optimiser.defaults["fused"] else "cpu")
        moments = {part: torch.zeros_like(parameter) for part in ("exp_avg", "exp_avg_sq")}
        optimiser.state[parameter] = {"step": step, **moments}
        state |= {f"{name}.{part}": each for part, each in optimiser.state[parameter].items()}
        state[f"{name}.value"] = parameter.detach()
    return state
