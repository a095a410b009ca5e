"""Ray Data for batches of patches. These functions run in the supervisor, so the driver never imports Ray Data."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from raygleason.cluster.isolation import ChildCrashed, isolated_stream
from raygleason.cluster.retries import WorkerLost, classified_errors
from raygleason.cluster.sizing import ActorPool
from raygleason.cluster.worker import collect_garbage_rarely
from raygleason.messages.errors import SlideError
from raygleason.slides.batches import BATCH_PIXELS, PatchBatch
from raygleason.slides.watchdog import CRASHED

if TYPE_CHECKING:
    from ray.data import Dataset

Stage = Callable[[PatchBatch], Iterator[PatchBatch]]

BATCHES_IN_FLIGHT_PER_ACTOR = 2
# Ray sends a restarted actor the batches that it had, and perhaps as many new ones first.
CALLS_ISOLATED_AFTER_RESTART = 2 * BATCHES_IN_FLIGHT_PER_ACTOR


def from_slides(slide_ids: Sequence[str], pools: Sequence[ActorPool]) -> "Dataset":
    """A dataset with an empty batch for each slide."""
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.raise_original_map_exception = True
    context.execution_no_progress_timeout_s = -1  # the watchdog tells a slow slide from a hung one
    # Each row is a batch. As a block of its own, it can go to any actor, so one slide can use them all.
    context.target_max_block_size = 1
    # Readers are quicker than a CPU's encoders, and would fill half the object store. The limit allows for
    # the pools at their largest, so where they may grow without a cap, only Ray's own applies.
    memory_limit = BATCHES_IN_FLIGHT_PER_ACTOR * 3 * BATCH_PIXELS * sum(pool.max_size for pool in pools)
    context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(object_store_memory=memory_limit)
    return ray.data.from_items([{"slide_id": slide_id} for slide_id in slide_ids], override_num_blocks=len(slide_ids))


def on_actors(pool: ActorPool, stage: Callable[..., Stage], *arguments: Any, decodes: bool = False) -> dict[str, Any]:
    """The arguments of `map_batches` that run `stage(*arguments, worker)` on a pool. `decodes` says it opens slides."""
    import ray.data

    supervisor = ray.get_runtime_context().current_actor
    return {
        "fn": type(stage.__name__, (_StageActor,), {}),  # Ray names the operator after this class
        "fn_constructor_args": ([ray.put(functools.partial(stage, *arguments))], pool.threads, decodes, supervisor),
        "batch_size": 1,
        "batch_format": "pyarrow",
        "compute": ray.data.ActorPoolStrategy(
            min_size=pool.size, max_size=pool.max_size, max_tasks_in_flight_per_actor=BATCHES_IN_FLIGHT_PER_ACTOR
        ),
        "num_cpus": pool.cpus,
        "num_gpus": pool.gpus,
        "label_selector": pool.label_selector,
    }


def iter_batches(dataset: "Dataset") -> Iterator[PatchBatch]:
    tables = dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)
    return (PatchBatch.from_arrow(table) for table in tables if len(table))


def apply_stage(stage: Stage, batches: Iterable[PatchBatch]) -> Iterator[PatchBatch]:
    """A failed slide's batch passes through untouched."""
    for batch in batches:
        yield from [batch] if batch.error else stage(batch)


def _fail_slide_on_crash(batches: Iterator[PatchBatch], slide_id: str) -> Iterator[PatchBatch]:
    """Batches from a child process. If it crashes, nothing but this slide can be the cause."""
    try:
        yield from batches
    except ChildCrashed:
        yield PatchBatch(slide_id).failed(SlideError(CRASHED))


class _StageActor:
    """Ray Data restarts a lost actor and sends it the same batches again.

    The cause may be a slide that crashes its decoder, or pre-emption. So a restarted actor decodes its first batches
    in a child process, where only a slide's own crash counts against it.
    """

    def __init__(self, make_stage: list[Any], threads: int, decodes: bool, supervisor: Any) -> None:
        import ray

        from raygleason.cluster.nodes import this_worker

        collect_garbage_rarely()
        context = ray.get_runtime_context()
        restarted = context.was_current_actor_reconstructed
        self._make_stage: functools.partial[Stage] = ray.get(make_stage[0])
        self._worker = this_worker(threads)
        self._calls_to_isolate = CALLS_ISOLATED_AFTER_RESTART if restarted and decodes else 0
        self._failed: dict[str, PatchBatch] = {}
        # An error is kept for the first call, since Ray reports a constructor's only as a dead actor.
        self._stage: Stage | Exception
        try:
            with classified_errors():
                if restarted and not ray.get(supervisor.allow_restart.remote(context.get_actor_id())):
                    raise WorkerLost(f"A {self._make_stage.func.__name__} actor keeps dying.")
                self._stage = self._make_stage(self._worker)
        except Exception as error:
            self._stage = error

    def __call__(self, row: pa.Table) -> Iterator[pa.Table]:
        if isinstance(stage := self._stage, Exception):
            raise stage
        batch = PatchBatch.from_arrow(row)
        # The rest of a failed slide's batches would only crash or hang again.
        batch = self._failed.get(batch.slide_id, batch)
        with classified_errors(f"while working on {batch.slide_id}"), contextlib.ExitStack() as stack:
            results = apply_stage(stage, [batch])
            if self._calls_to_isolate and not batch.error:
                self._calls_to_isolate -= 1
                in_child = stack.enter_context(isolated_stream(functools.partial(stage, batch)))
                results = _fail_slide_on_crash(in_child, batch.slide_id)
            for result in results:
                if result.error:
                    self._failed[result.slide_id] = result
                yield result.to_arrow()
