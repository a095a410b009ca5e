"""What the cluster's nodes have, and what they can see."""

import contextlib
from collections.abc import Sequence

import ray
from ray.autoscaler import sdk
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raygleason.cluster.sizing import Node
from raygleason.cluster.worker import Worker, gpu_problem
from raygleason.messages.errors import InputError
from raygleason.storage.location import Location

GPU_CHECK_SECONDS = 60


def on_node(node_id: str, soft: bool = True) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node_id, soft)


def working_nodes(wait_for_dying: bool = False) -> list[Node]:
    """Work placed on a dying node can hang the scheduler, so one can wait until each has answered or is dead."""
    if wait_for_dying:
        ping = ray.remote(num_cpus=0, max_retries=0)(lambda: None)
        for answer in [ping.options(scheduling_strategy=on_node(node.id, False)).remote() for node in working_nodes()]:
            with contextlib.suppress(ray.exceptions.RayError):
                ray.get(answer)
    alive = [(node["NodeID"], node["Resources"]) for node in ray.nodes() if node["Alive"]]
    return [Node(key, has["CPU"], has.get("GPU", 0), has.get("memory", 0)) for key, has in alive if has.get("CPU")]


def gpu_problems(nodes: Sequence[Node]) -> dict[str, str | None]:
    """Ray counts any GPU that it finds, whether or not PyTorch can use it."""
    check = ray.remote(num_cpus=0, num_gpus=0.01)(gpu_problem)
    answers = {node.id: check.options(scheduling_strategy=on_node(node.id, False)).remote() for node in nodes}
    ray.wait(list(answers.values()), num_returns=len(answers), timeout=GPU_CHECK_SECONDS)
    problems: dict[str, str | None] = dict.fromkeys(answers)
    for node_id, answer in answers.items():
        try:
            problems[node_id] = ray.get(answer, timeout=0)
        except ray.exceptions.GetTimeoutError:  # another job holds its GPUs, so they presumably work
            ray.cancel(answer)
        except ray.exceptions.RayError as error:
            problems[node_id] = str(error).strip().splitlines()[-1]
    return problems


def request_resources(cpus: int, gpus: int) -> None:
    sdk.request_resources(num_cpus=cpus, bundles=[{"GPU": 1}] * gpus)


def this_worker(threads: int) -> Worker:
    context = ray.get_runtime_context()
    gpus = context.get_accelerator_ids().get("GPU", [])
    return Worker(context.get_node_id()[:8] + "".join(f"/gpu{gpu}" for gpu in gpus), threads, "cuda" if gpus else "cpu")


def require_visible(nodes: list[Node], locations: Sequence[Location]) -> None:
    """Every node must see these files as the driver does: a path of the same name on its own disk is not enough."""

    # Defined here so that Ray sends it whole, even to a node where raygleason is missing.
    def sizes_of(uris: list[str]) -> list[object]:
        from raygleason.storage.location import Location

        return [Location(uri).info().size for uri in uris]

    uris = [location.uri for location in locations]
    sizes, task = sizes_of(uris), ray.remote(num_cpus=0)(sizes_of)
    # The supervisor writes from the driver's node, even if that has no CPU for other work.
    node_ids = {ray.get_runtime_context().get_node_id(), *(node.id for node in nodes)}
    answers = {node_id: task.options(scheduling_strategy=on_node(node_id)).remote(uris) for node_id in node_ids}
    for node_id, answer in answers.items():
        try:
            seen = ray.get(answer)
        except ImportError as error:
            raise InputError(
                f"Node {node_id[:8]} cannot import raygleason. Install it there, or submit a job."
            ) from error
        except OSError as error:
            raise InputError(
                f"Node {node_id[:8]} cannot reach {uris[0]} or {uris[-1]}. Give the workers the store's credentials."
            ) from error
        for uri, here, there in zip(uris, sizes, seen, strict=True):
            if here != there:
                raise InputError(
                    f"Node {node_id[:8]} cannot see {uri}. Put the input and --out on storage that every node "
                    "shares, such as s3:// or a network file system."
                )
