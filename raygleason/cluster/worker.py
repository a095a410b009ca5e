"""What a unit of work is told about where it runs."""

import gc
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Worker:
    """`name` says which node, and which GPU on it. `device` is PyTorch's."""

    name: str = "driver"
    threads: int = 1
    device: str = "cpu"


class Job(Protocol):
    """Long work that keeps its own result and checkpoints, so any worker can take it up."""

    @property
    def steps(self) -> int: ...

    def steps_done(self) -> int: ...

    def is_done(self) -> bool: ...

    def run(self, worker: Worker) -> None: ...


def collect_garbage_rarely() -> None:
    """For a process of our own. Python's default spends a quarter of PyTorch's import looking for cycles."""
    gc.set_threshold(50_000)


def gpu_problem() -> str | None:
    """Why PyTorch cannot compute on this process's GPU, or None if it can."""
    import torch  # the driver and the slide readers start faster without it

    try:
        torch.ones(2, device="cuda").sum().item()
    except Exception as error:  # its kind depends on whether the build, the driver or the card is at fault
        return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
    return None


def unusable_gpu_message(where: str, problem: str) -> str:
    return (
        f"PyTorch cannot use the GPU of {where} ({problem}), so its CPU cores do the work. "
        "Update the NVIDIA driver, install a PyTorch build that suits it, or --set cluster.gpus=0."
    )
