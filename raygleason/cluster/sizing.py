"""How many workers of what size, from what the cluster has. Plain arithmetic, apart from Ray."""

import math
import statistics
from dataclasses import dataclass
from typing import NamedTuple

from raygleason.config.schema import ClusterSettings

# Any stage may be the slowest, so one actor of each shares a group of cores, and each has threads to use them all.
CPU_GROUP, CPU_GROUP_BESIDE_GPUS = 4, 2
# A slide's decoding is bound by the interpreter past about this many threads.
MAX_THREADS = 8
MAX_POOL_SIZE = 1024


@dataclass(frozen=True)
class Node:
    id: str
    cpus: float
    gpus: float = 0
    memory: float = math.inf
    has_unusable_gpu: bool = False


@dataclass(frozen=True)
class ActorPool:
    """It starts with `size` actors, and grows to `max_size` if work waits and there is room. The rest is for each."""

    size: int
    max_size: int
    cpus: float
    threads: int
    gpus: int = 0
    label_selector: dict[str, str] | None = None


class EmbeddingPools(NamedTuple):
    tilers: ActorPool
    readers: ActorPool
    encoders: ActorPool


@dataclass(frozen=True)
class TrainingPool:
    """`size` workers, each with these resources. Each runs `jobs_at_once`, and a job has `threads`."""

    size: int
    cpus: float
    threads: int
    memory: float
    gpus: int = 0
    jobs_at_once: int = 1
    label_selector: dict[str, str] | None = None


def embedding_pools(
    nodes: list[Node], slides: int, batches: int, limits: ClusterSettings, can_grow: bool = False
) -> EmbeddingPools:
    """`batches` is an estimate. With `can_grow`, nodes may join, and only the `limits` bound the pools."""
    cores, gpus = usable_cores(nodes, limits), usable_gpus(nodes, limits)
    most_cores = (limits.cpus or math.inf) if can_grow else sum(cores)
    if gpus:
        encoder_cpus = _rounded(min(1, sum(cores) / gpus / 2, *(n.cpus / n.gpus / 2 for n in nodes if n.gpus)))
        # Tilers and readers take the cores that the encoders leave, on any node.
        free = [node.cpus - node.gpus * encoder_cpus for node in nodes]
        spare = sum(cores) - gpus * encoder_cpus
        group = min(CPU_GROUP_BESIDE_GPUS, spare, max(free))
        share = _rounded(group / 2)
        groups = max(1, min(int(spare / group), sum(int(each / share) for each in free) // 2))
        wanted_gpus = (limits.gpus or (gpus if limits.cpus else MAX_POOL_SIZE)) if can_grow else gpus
        most_gpus = max(gpus, int(min(wanted_gpus, (most_cores - groups * group) / encoder_cpus)))
        encoders = ActorPool(min(gpus, batches), most_gpus, encoder_cpus, 1, 1, _usable_gpus_only(nodes))
        most_groups = (most_cores - most_gpus * encoder_cpus) / group
        threads = math.ceil(sum(cores) / groups)
    else:
        group = min(CPU_GROUP, statistics.median_high(cores))  # one small node must not shrink every actor
        share, groups, most_groups = group / 4, sum(count // group for count in cores), most_cores / group
        threads = min(*(count for count in cores if count >= group), math.ceil(sum(cores) / groups))
    most = max(groups, int(min(most_groups, MAX_POOL_SIZE))) if can_grow else groups
    if not gpus:
        encoders = ActorPool(min(groups, batches), most, 2 * share, threads)
    tilers = min(groups, slides)
    tiler_threads = min(MAX_THREADS, max(cores), max(threads, sum(cores) // tilers))
    return EmbeddingPools(
        ActorPool(tilers, min(most, slides), share, tiler_threads),
        ActorPool(min(groups, batches), most, share, min(MAX_THREADS, threads)),
        encoders,
    )


def training_pool(
    nodes: list[Node], jobs: int, per_gpu: int, limits: ClusterSettings, bytes_each: float
) -> TrainingPool:
    """A worker on each GPU, or else on each core, as far as each node's memory allows. Spare cores become threads."""
    gpus, selector = usable_gpus(nodes, limits), _usable_gpus_only(nodes)
    nodes = [node for node in nodes if node.gpus] if gpus else nodes
    # A job that fits nowhere is still tried, alone on the largest node.
    bytes_each = min(bytes_each, 0.99 * max(node.memory for node in nodes))
    nodes = [node for node in nodes if node.memory >= bytes_each]
    max_jobs = [int(min(node.memory / bytes_each, MAX_POOL_SIZE)) for node in nodes]
    cores = usable_cores(nodes, limits)
    if not gpus:

        def workers(threads: int) -> int:
            fitting = sum(min(int(node.cpus // threads), most) for node, most in zip(nodes, max_jobs, strict=True))
            return min(fitting, sum(cores) // threads, jobs)

        threads = max(each for each in range(1, max(cores) + 1) if workers(each) == workers(1))
        return TrainingPool(max(1, workers(1)), min(threads, max(node.cpus for node in nodes)), threads, bytes_each)

    counts = [min(int(node.gpus), most) for node, most in zip(nodes, max_jobs, strict=True)]
    size = min(sum(counts), gpus, jobs)
    at_once = min(
        per_gpu, math.ceil(jobs / size), *(most // count for most, count in zip(max_jobs, counts, strict=True))
    )
    shares = (node.cpus / count for node, count in zip(nodes, counts, strict=True))
    cpus = _rounded(min(MAX_THREADS * at_once, sum(cores) / size, *shares))
    # Each job is a process that keeps a core busy.
    at_once = min(at_once, max(1, int(cpus))) if limits.cpus else at_once
    return TrainingPool(size, cpus, max(1, int(cpus / at_once)), bytes_each * at_once, 1, at_once, selector)


def usable_cores(nodes: list[Node], limits: ClusterSettings) -> list[int]:
    """Each node's whole cores, until the cap is reached."""
    cores, left = [], limits.cpus or math.inf
    for node in nodes:
        cores.append(int(min(node.cpus, left)))
        left -= cores[-1]
    return [count for count in cores if count] or [1]


def usable_gpus(nodes: list[Node], limits: ClusterSettings) -> int:
    return int(min(sum(node.gpus for node in nodes), math.inf if limits.gpus is None else limits.gpus))


def _usable_gpus_only(nodes: list[Node]) -> dict[str, str] | None:
    """Ray still offers a GPU that PyTorch cannot use, so work that needs one must keep off its node."""
    unusable = [node.id for node in nodes if node.has_unusable_gpu]
    return {"ray.io/node-id": f"!in({','.join(unusable)})"} if unusable else None


def _rounded(cpus: float) -> float:
    """Ray takes a whole number of cores, or a fraction of one."""
    return math.floor(cpus) or math.floor(cpus * 1000) / 1000
