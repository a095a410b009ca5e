"""Runs Ray Data or Ray Train from an actor beside the driver.

Killing that actor stops everything it started, whatever it is waiting for. It also keeps those libraries' logs, global
settings and signal handlers out of the user's process.
"""

from collections.abc import Callable, Iterator
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raygleason.cluster.nodes import working_nodes
from raygleason.cluster.session import NodeLost, WorkLost
from raygleason.errors import RaygleasonError


def conduct(work: Callable[[], Iterator[Any]], each_second: Callable[[], None] = lambda: None) -> Iterator[Any]:
    """What `work` yields. After a lost node both libraries may wait for room for ever, so that ends it too."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    conductor: Any = ray.remote(_Conductor).options(num_cpus=0, scheduling_strategy=here).remote()
    nodes = {node.id for node in working_nodes()}
    try:
        results = conductor.run.remote(work)
        while True:
            while not ray.wait([results], timeout=1)[0]:
                each_second()
                before, nodes = nodes, {node.id for node in working_nodes()}
                if before - nodes:
                    raise NodeLost
            if (result := next(results, None)) is None:
                return
            if isinstance(value := ray.get(result), RaygleasonError):
                raise value
            yield value
    except ray.exceptions.RayError as error:
        raise WorkLost(str(error)) from error
    finally:
        ray.kill(conductor)


class _Conductor:
    def run(self, work: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        """An error that no retry would mend, such as a full disk, goes to the driver as it is."""
        try:
            yield from work()
        except RaygleasonError as error:
            yield error
