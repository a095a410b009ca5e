"""A command's use of Ray. Nothing is imported or started until there is work that needs it."""

import contextlib
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from loky import cpu_count

from raygleason.cluster.embedded import embedded_ray
from raygleason.cluster.sizing import Node, Pool, training_pool
from raygleason.config import ClusterSettings
from raygleason.console import progress, say
from raygleason.errors import InputError, RaygleasonError
from raygleason.stages.worker import Job, Worker
from raygleason.storage import Location

MAX_FRUITLESS_TRIES = 3
NODE_WAIT_SECONDS = 900


class WorkLost(Exception):
    """A worker or a node went away. What was finished is kept."""


class NodeLost(WorkLost):
    """Pre-emption and scaling down are no fault of the work, however often they come."""


@dataclass(frozen=True)
class Stage:
    """`make(worker)` gives the function that a pool's actor applies to each item."""

    make: Callable[[Worker], Callable[[Any], Any]]
    pool: Pool


class Session(contextlib.ExitStack):
    def __init__(self, address: str | None, limits: ClusterSettings) -> None:
        super().__init__()
        self.address, self.limits = address or os.environ.get("RAY_ADDRESS"), limits
        self.is_embedded = self._is_started = False

    @property
    def has_ray(self) -> bool:
        """Whether a cluster is named or running, so that using it costs no start."""
        return bool(self.address) or ("ray" in sys.modules and sys.modules["ray"].is_initialized())

    @property
    def local_cpus(self) -> int:
        return min(self.limits.cpus or cpu_count(), cpu_count())

    def nodes(self) -> list[Node]:
        """The nodes that can work. A cluster that has none is asked to grow."""
        self._start()
        from raygleason.cluster.nodes import request_resources, settle, working_nodes

        if not self.is_embedded:
            settle()
        deadline = time.monotonic() + NODE_WAIT_SECONDS
        if not working_nodes():
            say("The cluster has no node with a CPU yet. Waiting for one.")
            request_resources(self.limits.cpus or 1, self.limits.gpus or 0)
            self.callback(request_resources, 0, 0)
        while not (nodes := working_nodes()):
            if time.monotonic() > deadline:
                raise RaygleasonError("No node with a CPU joined the cluster. Check its workers and its autoscaler.")
            time.sleep(1)
        return nodes

    def require_visible(self, locations: Sequence[Location]) -> None:
        nodes = self.nodes()
        if not self.is_embedded:
            from raygleason.cluster.nodes import require_visible

            require_visible(nodes, locations)

    def stream(self, items: dict[str, Any], plan: Callable[[list[Node], int], list[Stage]]) -> Iterator[Any]:
        """Each item's result, once, in any order. After a loss the pools are sized anew for what is left."""
        left, tries = dict(items), _Tries()
        while left:
            stages = plan(self.nodes(), len(left))
            from raygleason.cluster.streaming import stream

            with tries.counting(lambda: len(left)):
                for key, result in stream(left, stages, can_grow=not self.is_embedded and not self.limits.cpus):
                    if left.pop(key, None) is not None:
                        yield result

    def share_out(self, stage: str, jobs: Sequence[Job], home: Location, per_gpu: int, bytes_each: float = 0) -> None:
        """Run the unfinished jobs on Ray Train's workers."""
        tries = _Tries()
        with progress(stage, sum(job.steps for job in jobs)) as show:
            while left := [job for job in jobs if not job.is_done()]:
                pool = training_pool(self.nodes(), len(left), per_gpu, self.limits, bytes_each)
                from raygleason.cluster.training import share_out

                with tries.counting(lambda: sum(job.steps - job.steps_done() for job in jobs)):
                    share_out(left, pool, home, lambda: show(sum(job.steps_done() for job in jobs)))
                if "out of memory" in tries.last_cause:
                    per_gpu = max(1, per_gpu // 2)
            show(sum(job.steps for job in jobs))

    def _start(self) -> None:
        if self._is_started:
            return
        self._is_started = True
        quiet: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
        if not self.has_ray or self.address == "local":
            self.is_embedded = True
            gpus = 0 if self.limits.gpus == 0 else None
            self.enter_context(embedded_ray(num_cpus=self.local_cpus, num_gpus=gpus, **quiet))
            return
        import ray

        from raygleason.cluster.nodes import request_resources

        if not ray.is_initialized():
            if str(self.address).startswith(("http", "ray://")):
                raise InputError(
                    "--address takes 'auto' or the head's host:port, on a node of the cluster. "
                    "From elsewhere, use ray job submit."
                )
            try:
                ray.init(self.address, **quiet)
            except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
                raise RaygleasonError(f"Cannot join Ray at {self.address}: {error}") from error
            self.callback(ray.shutdown)
        if self.limits.cpus or self.limits.gpus:
            request_resources(self.limits.cpus or 0, self.limits.gpus or 0)
            self.callback(request_resources, 0, 0)


class _Tries:
    """Losses are borne for as long as work goes on being finished between them."""

    def __init__(self) -> None:
        self.fruitless, self.last_cause = 0, ""

    @contextlib.contextmanager
    def counting(self, remaining: Callable[[], int]) -> Iterator[None]:
        before = remaining()
        try:
            yield
        except NodeLost:
            say("A node left the cluster. Going on with what is left.")
        except WorkLost as lost:
            self.last_cause = str(lost)
            self.fruitless = self.fruitless + 1 if remaining() == before else 0
            if self.fruitless >= MAX_FRUITLESS_TRIES:
                raise RaygleasonError(
                    f"Workers failed {self.fruitless} times with no progress. If they ran out of memory, lower "
                    f"cluster.cpus. Finished work is kept. The last cause:\n{lost}"
                ) from lost
            say("A worker was lost. Going on with what is left.")
