"""Items through actor pools, on Ray Data, which restarts a lost actor by itself."""

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import ray

from raygleason.cluster.conductor import conduct
from raygleason.cluster.nodes import this_worker
from raygleason.cluster.session import Stage
from raygleason.cluster.sizing import Pool
from raygleason.errors import RaygleasonError

MAX_POOL_SIZE = 1024
MAX_TASK_RETRIES = 10
BYTES_IN_FLIGHT_PER_ACTOR = 300 << 20


def stream(items: dict[str, Any], stages: list[Stage], can_grow: bool) -> Iterator[tuple[str, Any]]:
    """Each item's key, with what the last stage made of it."""
    shipped = [(ray.put(stage.make), stage.pool) for stage in stages]
    yield from conduct(partial(_run_dataset, items, shipped, can_grow))


def _run_dataset(items: dict[str, Any], stages: list[tuple[ray.ObjectRef, Pool]], can_grow: bool) -> Iterator[Any]:
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    if not can_grow:
        # Readers are quicker than a CPU's encoders, and would fill half the object store.
        room = BYTES_IN_FLIGHT_PER_ACTOR * sum(pool.size for _, pool in stages)
        context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(object_store_memory=room)
    rows = [pickle.dumps(item) for item in items.items()]
    dataset: ray.data.Dataset = ray.data.from_items(rows, override_num_blocks=len(rows))
    for make, pool in stages:
        largest = max(pool.size, min(len(items), MAX_POOL_SIZE)) if can_grow else pool.size
        dataset = dataset.map_batches(
            _Actor,
            fn_constructor_args=([make], pool.threads),
            batch_size=1,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(min_size=pool.size, max_size=largest, max_tasks_in_flight_per_actor=2),
            num_cpus=pool.cpus,
            num_gpus=pool.gpus,
            scheduling_strategy="SPREAD",
            max_task_retries=MAX_TASK_RETRIES,
        )
    for table in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        for key, value in map(pickle.loads, table["item"].to_pylist()):  # type: ignore[union-attr]
            if isinstance(value, RaygleasonError):
                raise value
            yield key, value


class _Actor:
    """Our own errors travel on as values, since Ray Data would wrap them in its own."""

    def __init__(self, make: list[ray.ObjectRef], threads: int) -> None:
        self.function: Callable[[Any], Any] | RaygleasonError = _attempt(ray.get(make[0]), this_worker(threads))

    def __call__(self, table: pa.Table) -> pa.Table:
        key, value = pickle.loads(table["item"][0].as_buffer())
        value = self.function if isinstance(self.function, RaygleasonError) else _attempt(self.function, value)
        # One row for each item: Ray Data may split a block, but never a row, so a slide stays whole.
        content = pickle.dumps((key, value), protocol=5)
        buffers = [None, pa.array([0, len(content)], pa.int64()).buffers()[1], pa.py_buffer(content)]
        return pa.table({"item": pa.Array.from_buffers(pa.large_binary(), 1, buffers)})


def _attempt(function: Callable[[Any], Any], value: Any) -> Any:
    try:
        return value if isinstance(value, RaygleasonError) else function(value)
    except RaygleasonError as error:
        return error
