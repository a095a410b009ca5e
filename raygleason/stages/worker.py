"""What a unit of work is told about where it runs."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Worker:
    """`name` says which node, and which GPU on it."""

    name: str = "driver"
    threads: int = 1
    has_gpu: bool = False

    @property
    def device(self) -> str:
        import torch  # slide readers never ask, and start faster without it

        return "cuda" if self.has_gpu and torch.cuda.is_available() else "cpu"


class Job(Protocol):
    """Long work that keeps its own result and checkpoints, so any worker can take it up."""

    @property
    def steps(self) -> int: ...

    def steps_done(self) -> int: ...

    def is_done(self) -> bool: ...

    def run(self, worker: Worker) -> None: ...
