"""What the cluster's nodes have, and what they can see."""

import contextlib
from collections.abc import Sequence

import ray
from ray.autoscaler import sdk
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raygleason.cluster.sizing import Node
from raygleason.errors import InputError
from raygleason.stages.worker import Worker
from raygleason.storage import Location


def working_nodes() -> list[Node]:
    alive = [(node["NodeID"], node["Resources"]) for node in ray.nodes() if node["Alive"]]
    return [Node(id, has["CPU"], has.get("GPU", 0), has.get("memory", 0)) for id, has in alive if has.get("CPU")]


def settle() -> None:
    """Wait until each node has answered or is known to be dead. Work placed on a dying node can hang the scheduler."""
    ping = ray.remote(num_cpus=0, max_retries=0)(lambda: None)
    places = [NodeAffinitySchedulingStrategy(node.id, soft=False) for node in working_nodes()]
    for place in places:
        with contextlib.suppress(ray.exceptions.RayError):
            ray.get(ping.options(scheduling_strategy=place).remote())


def request_resources(cpus: int, gpus: int) -> None:
    sdk.request_resources(num_cpus=cpus, bundles=[{"GPU": 1}] * gpus)


def this_worker(threads: int) -> Worker:
    context = ray.get_runtime_context()
    gpus = context.get_accelerator_ids().get("GPU", [])
    return Worker(context.get_node_id()[:8] + "".join(f"/gpu{gpu}" for gpu in gpus), threads, bool(gpus))


def require_visible(nodes: list[Node], locations: Sequence[Location]) -> None:
    """Every node must see these files as the driver does: a path of the same name on its own disk is not enough."""

    # Defined here so that Ray sends it whole, even to a node where raygleason is missing.
    def look(uris: list[str]) -> list[object]:
        from raygleason.storage import Location

        return [Location(uri).info().size for uri in uris]

    uris = [location.uri for location in locations]
    sizes, task = look(uris), ray.remote(num_cpus=0)(look)
    answers = [task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(n.id, True)).remote(uris) for n in nodes]
    for node, answer in zip(nodes, answers, strict=True):
        try:
            seen = ray.get(answer)
        except ImportError as error:
            raise InputError(
                f"Node {node.id[:8]} cannot import raygleason. Install it there, or submit a job."
            ) from error
        except OSError as error:
            raise InputError(
                f"Node {node.id[:8]} cannot reach {uris[0]} or {uris[-1]}. Give the workers the store's credentials."
            ) from error
        for uri, here, there in zip(uris, sizes, seen, strict=True):
            if here != there:
                raise InputError(
                    f"Node {node.id[:8]} cannot see {uri}. Put the input and --out on storage that every node "
                    "shares, such as s3:// or a network file system."
                )
