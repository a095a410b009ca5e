"""A command's use of Ray. Ray is slow to import and to start, so neither happens until there is work that needs it."""

import contextlib
import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from loky import cpu_count

from raygleason.cluster.jobs import run_in_processes
from raygleason.cluster.retries import RetryBudget
from raygleason.cluster.sizing import EmbeddingPools, Node, embedding_pools, training_pool, usable_cores
from raygleason.cluster.starting import joined_ray, private_ray
from raygleason.cluster.worker import Job, Worker, gpu_problem, unusable_gpu_message
from raygleason.config.schema import ClusterSettings
from raygleason.messages.console import progress, say
from raygleason.messages.errors import RaygleasonError
from raygleason.storage.location import Location

Item = TypeVar("Item")
Result = TypeVar("Result")

NODE_WAIT_SECONDS = 900
USABLE_MEMORY = 0.6
CHUNKS_PER_CORE, MAX_CHUNK_ITEMS = 4, 100


class Session(contextlib.ExitStack):
    def __init__(self, address: str | None, limits: ClusterSettings) -> None:
        super().__init__()
        self.address, self.limits = address or os.environ.get("RAY_ADDRESS") or None, limits
        self._is_private = self._is_started = False
        self._gpu_problems: dict[str, str | None] = {}

    @property
    def needs_ray(self) -> bool:
        """Whether even short work goes to Ray: a cluster or a number of GPUs was named, or the caller runs one."""
        return bool(self.address or self.limits.gpus) or (_is_ray_running() and not self._is_private)

    @property
    def local_cpus(self) -> int:
        return min(self.limits.cpus or cpu_count(), cpu_count())

    def local_worker(self) -> Worker:
        """This process, for work that is too short to be worth starting Ray."""
        import torch

        if self.limits.gpus != 0 and torch.cuda.device_count():
            if not (problem := gpu_problem()):
                return Worker(threads=self.local_cpus, device="cuda")
            say(unusable_gpu_message("this machine", problem))
        return Worker(threads=self.local_cpus)

    def nodes(self) -> list[Node]:
        """The nodes that can work, less any GPU that PyTorch cannot use."""
        nodes = self._wait_for_nodes()
        from raygleason.cluster.nodes import gpu_problems

        if self.limits.gpus != 0:
            found = gpu_problems([node for node in nodes if node.gpus and node.id not in self._gpu_problems])
            self._gpu_problems |= found
            for node_id, problem in found.items():
                if problem:
                    say(unusable_gpu_message("this machine" if self._is_private else f"node {node_id[:8]}", problem))
        return [replace(n, gpus=0, has_unusable_gpu=True) if self._gpu_problems.get(n.id) else n for n in nodes]

    def require_visible(self, *locations: Location) -> None:
        nodes = self._wait_for_nodes()
        if not self._is_private:
            from raygleason.cluster.nodes import require_visible

            require_visible(nodes, locations)

    def stream(
        self,
        chain: Callable[[list[str], EmbeddingPools], Iterator[Any]],
        batches: dict[str, int],
        uses_gpus: bool = True,
    ) -> Iterator[Any]:
        """Run a Ray Data chain, and give its result for each slide once. `batches` is each slide's likely count.

        After a loss, the chain runs again on the slides that are left, with pools sized anew.
        """
        left = dict(batches)
        retries, limits = RetryBudget(left.__len__), self.limits.model_copy(update={} if uses_gpus else {"gpus": 0})
        while left:
            pools = embedding_pools(self.nodes(), len(left), sum(left.values()), limits, can_grow=not self._is_private)
            from raygleason.cluster.supervisor import supervise

            with retries.attempt():
                for result in supervise(partial(chain, list(left), pools)):
                    del left[result.slide_id]
                    yield result

    def map(self, function: Callable[[Sequence[Item]], Iterable[Result]], items: Sequence[Item]) -> Iterator[Result]:
        """Apply `function` to chunks of the items on every core, and give its results in any order."""
        cores = sum(usable_cores(self._wait_for_nodes(), self.limits))
        from raygleason.cluster.tasks import map_chunks

        size = min(MAX_CHUNK_ITEMS, math.ceil(len(items) / cores / CHUNKS_PER_CORE))
        left = {start: items[start : start + size] for start in range(0, len(items), size)}
        retries = RetryBudget(left.__len__)
        while left:
            with retries.attempt():
                for start, results in map_chunks(function, left, cores):
                    del left[start]
                    yield from results

    def run_jobs(
        self,
        title: str,
        jobs: Sequence[Job],
        storage: Location,
        per_gpu: int,
        bytes_each: float,
        is_short: bool = False,
    ) -> None:
        """Run the unfinished jobs on Ray Train's workers. Short ones take plain processes where that spares a start."""

        def steps_done() -> int:
            return sum(job.steps_done() for job in jobs)

        steps, cpus = sum(job.steps for job in jobs), self.local_cpus
        retries = RetryBudget(lambda: steps - steps_done())
        with progress(title, steps) as show:
            while left := [job for job in jobs if not job.is_done()]:
                if is_short and not self.needs_ray:
                    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * USABLE_MEMORY
                    pool = training_pool([Node("", cpus, 0, memory)], len(left), 1, self.limits, bytes_each)
                    with retries.attempt():
                        for _ in run_in_processes(left, Worker(threads=pool.threads), pool.size):
                            show(steps_done())
                    cpus = max(1, pool.size // 2)  # if any job is left, memory may be scarcer than it looks
                    continue
                pool = training_pool(self.nodes(), len(left), per_gpu, self.limits, bytes_each)
                from raygleason.cluster.training import run_jobs

                with retries.attempt():
                    run_jobs(left, pool, storage, lambda: show(steps_done()), self._is_private)
                if "out of memory" in retries.last_cause:
                    per_gpu = max(1, pool.jobs_at_once // 2)
            show(steps)

    def _wait_for_nodes(self) -> list[Node]:
        """A cluster that has no node with a CPU is asked to grow."""
        self._start()
        from raygleason.cluster.nodes import working_nodes

        if nodes := working_nodes(wait_for_dying=not self._is_private):
            return nodes
        say("The cluster has no node with a CPU yet. Waiting for one.")
        self._request(self.limits.cpus or 1)
        deadline = time.monotonic() + NODE_WAIT_SECONDS
        while not (nodes := working_nodes()):
            if time.monotonic() > deadline:
                raise RaygleasonError("No node with a CPU joined the cluster. Check its workers and its autoscaler.")
            time.sleep(1)
        return nodes

    def _start(self) -> None:
        if self._is_started:
            return
        self._is_started = True
        if not _is_ray_running() and self.address in (None, "local"):
            self._is_private = True
            self.enter_context(private_ray(self.local_cpus, gpus=0 if self.limits.gpus == 0 else None))
            return
        if not _is_ray_running():
            self.enter_context(joined_ray(str(self.address)))
        if self.limits.cpus or self.limits.gpus:
            self._request(self.limits.cpus or 0)

    def _request(self, cpus: int) -> None:
        """Ask the autoscaler, if there is one, until the session ends."""
        from raygleason.cluster.nodes import request_resources

        request_resources(cpus, self.limits.gpus or 0)
        self.callback(request_resources, 0, 0)


def _is_ray_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()
