"""Runs Ray Data or Ray Train in an actor beside the driver.

Killing that actor stops everything it started, whatever it is waiting for. It also keeps those libraries' logs, global
settings and signal handlers out of the user's process.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import ray

from raygleason.cluster.nodes import on_node, working_nodes
from raygleason.cluster.retries import NodeLost, WorkerLost, classified_errors
from raygleason.cluster.worker import collect_garbage_rarely
from raygleason.messages.errors import RaygleasonError

MAX_RESTARTS_WITHOUT_PROGRESS = 3


def supervise(work: Callable[[], Iterator[Any]], each_second: Callable[[], None] = lambda: None) -> Iterator[Any]:
    """What `work` yields. After a lost node both libraries may wait for room for ever, so that ends it too."""
    here = on_node(ray.get_runtime_context().get_node_id())
    supervisor: Any = ray.remote(Supervisor).options(num_cpus=0, max_concurrency=2, scheduling_strategy=here).remote()
    nodes = {node.id for node in working_nodes()}
    try:
        results = supervisor.run.remote(work)
        while True:
            while not ray.wait([results], timeout=1)[0]:
                each_second()
                before, nodes = nodes, {node.id for node in working_nodes()}
                if before - nodes:
                    raise NodeLost
            if (result := next(results, None)) is None:
                return
            yield get_result(result)
    except WorkerLost:
        # A node's workers are known to be dead before the node is.
        if nodes - {node.id for node in working_nodes(wait_for_dying=True)}:
            raise NodeLost from None
        raise
    finally:
        ray.kill(supervisor)


def get_result(result: ray.ObjectRef) -> Any:
    """The value, or else the worker's own error without Ray's wrapping."""
    try:
        return ray.get(result)
    except ray.exceptions.RayError as error:
        raise _unwrapped(error) from None


def _unwrapped(error: BaseException) -> Exception:
    while isinstance(error, ray.exceptions.RayTaskError):
        error = error.cause
    return error if isinstance(error, RaygleasonError | WorkerLost) else WorkerLost(str(error))


class Supervisor:
    def __init__(self) -> None:
        collect_garbage_rarely()
        self._restarts: Counter[str] = Counter()

    def run(self, work: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        with classified_errors():
            try:
                for result in work():
                    self._restarts.clear()
                    yield result
            except ray.exceptions.RayError as error:
                raise _unwrapped(error) from None

    def allow_restart(self, actor_id: str) -> bool:
        """Ray Data would restart a crashing actor for ever, so each restarted actor asks."""
        self._restarts[actor_id] += 1
        return self._restarts[actor_id] <= MAX_RESTARTS_WITHOUT_PROGRESS
