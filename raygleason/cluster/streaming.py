"""Items through actor pools, on Ray Data."""

import pickle
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raygleason.cluster.nodes import this_worker, working_nodes
from raygleason.cluster.session import Stage, WorkLost
from raygleason.cluster.sizing import Pool
from raygleason.errors import RaygleasonError

MAX_POOL_SIZE = 1024
BYTES_IN_FLIGHT_PER_ACTOR = 300 << 20


def stream(items: dict[str, Any], stages: list[Stage], can_grow: bool) -> Iterator[tuple[str, Any]]:
    """Ray Data restarts a lost actor by itself. After a lost node it may wait for room for ever, so we start over."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    conductor = ray.remote(num_cpus=0, scheduling_strategy=here)(_Conductor).remote()
    nodes = {node.id for node in working_nodes()}
    try:
        shipped = [(ray.put(stage.make), stage.pool) for stage in stages]
        results = conductor.run.remote(items, shipped, can_grow)  # type: ignore[attr-defined]
        while True:
            while not ray.wait([results], timeout=2)[0]:
                now = {node.id for node in working_nodes()}
                if nodes - now:
                    raise WorkLost("a node left the cluster")
                nodes = now
            if (result := next(results, None)) is None:
                return
            key, value = pickle.loads(ray.get(result))
            if isinstance(value, _Fatal):
                raise value.error
            yield key, value
    except ray.exceptions.RayError as error:
        raise WorkLost(str(error)) from error
    finally:
        ray.kill(conductor)


class _Fatal:
    """An error that no retry would mend, such as a full disk. It is carried to the driver."""

    def __init__(self, error: RaygleasonError) -> None:
        self.error = error


class _Conductor:
    """Runs the dataset in an actor, so that killing it stops every pool and its logs stay out of the user's process."""

    def run(self, items: dict[str, Any], stages: list[tuple[ray.ObjectRef, Pool]], can_grow: bool) -> Iterator[bytes]:
        import ray.data

        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = False
        context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(
            object_store_memory=None if can_grow else BYTES_IN_FLIGHT_PER_ACTOR * sum(pool.size for _, pool in stages)
        )
        dataset = ray.data.from_items([pickle.dumps(item) for item in items.items()], override_num_blocks=len(items))
        for make, pool in stages:
            largest = max(pool.size, min(len(items), MAX_POOL_SIZE)) if can_grow else pool.size
            dataset = dataset.map_batches(
                _Actor,
                fn_constructor_args=([make], pool.threads),
                batch_size=None,
                batch_format="pyarrow",
                compute=ray.data.ActorPoolStrategy(
                    min_size=pool.size, max_size=largest, max_tasks_in_flight_per_actor=2
                ),
                num_cpus=pool.cpus,
                num_gpus=pool.gpus,
                scheduling_strategy="SPREAD",
                max_task_retries=10,
            )
        for table in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            for cell in table["item"]:
                yield cell.as_py()


class _Actor:
    def __init__(self, make: list[ray.ObjectRef], threads: int) -> None:
        try:
            self.function = ray.get(make[0])(this_worker(threads))
        except RaygleasonError as error:
            fatal = _Fatal(error)
            self.function = lambda _: fatal

    def __call__(self, table: pa.Table) -> Iterator[pa.Table]:
        for cell in table["item"]:
            key, value = pickle.loads(cell.as_buffer())
            try:
                value = value if isinstance(value, _Fatal) else self.function(value)
            except RaygleasonError as error:
                value = _Fatal(error)
            yield _packed((key, value))


def _packed(item: object) -> pa.Table:
    """One row for each item: Ray Data may split a block, but never a row, so a slide stays whole."""
    content = pickle.dumps(item, protocol=5)
    offsets = pa.array([0, len(content)], pa.int64()).buffers()[1]
    return pa.table({"item": pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(content)])})
