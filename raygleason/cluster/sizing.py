"""How many workers of what size, from what the cluster has. Plain arithmetic, apart from Ray."""

import math
from dataclasses import dataclass

from raygleason.config import ClusterSettings

CREW_CORES = 4
# A slide's decoding is bound by the interpreter past about this many threads.
MAX_THREADS = 8


@dataclass(frozen=True)
class Node:
    id: str
    cpus: float
    gpus: float = 0
    memory: float = math.inf


@dataclass(frozen=True)
class Pool:
    size: int
    cpus: float
    threads: int
    gpus: float = 0


def embedding_pools(nodes: list[Node], slides: int, limits: ClusterSettings) -> tuple[Pool, Pool]:
    """The readers and the encoders."""
    cores, gpus = _cores(nodes, limits), _gpus(nodes, limits)
    threads = min(MAX_THREADS, *cores)
    if gpus:
        # Readers take the cores that the encoders leave, on any node.
        encoder_cpus = min(1, *(node.cpus / node.gpus / 2 for node in nodes if node.gpus))
        encoders = Pool(min(gpus, slides), encoder_cpus, min(threads, 4), gpus=1)
        reader_cpus = 1 if sum(cores) > gpus else 0.5
        free = [math.floor((node.cpus - node.gpus * encoder_cpus) / reader_cpus) for node in nodes]
        size = max(1, min(sum(free), int((sum(cores) - gpus * encoder_cpus) / reader_cpus), slides))
        return Pool(size, reader_cpus, min(threads, max(2, sum(cores) // size))), encoders
    # Either stage may be the slower, so a reader and an encoder share a crew of cores and each can use them all.
    crew = min(CREW_CORES, *cores)
    size = min(sum(count // crew for count in cores), slides)
    pool = Pool(size, crew / 2, min(*cores, math.ceil(sum(cores) / size)))
    return Pool(size, pool.cpus, min(pool.threads, MAX_THREADS)), pool


def cpu_pool(nodes: list[Node], items: int, limits: ClusterSettings, bytes_each: float = 0) -> Pool:
    """One worker a core, as far as memory allows. Spare cores become threads."""
    cores = _cores(nodes, limits)
    by_memory = sum(max(1, int(min(node.cpus, node.memory / max(bytes_each, 1)))) for node in nodes if node.cpus >= 1)
    size = min(sum(cores), by_memory, items)
    threads = max(each for each in range(1, max(cores) + 1) if sum(count // each for count in cores) >= size)
    return Pool(size, threads, threads)


def training_pool(nodes: list[Node], jobs: int, per_gpu: int, limits: ClusterSettings, bytes_each: float = 0) -> Pool:
    if not (gpus := _gpus(nodes, limits)):
        return cpu_pool(nodes, jobs, limits, bytes_each)
    # Ray fills one GPU before it starts on the next, so shares are sized to reach every one.
    per_gpu = max(1, min(per_gpu, jobs // gpus))
    cpus = min(MAX_THREADS, *(node.cpus / node.gpus / per_gpu for node in nodes if node.gpus))
    share = math.floor(cpus) or math.floor(cpus * 1000) / 1000
    return Pool(min(jobs, gpus * per_gpu), share, max(1, int(cpus)), math.floor(1000 / per_gpu) / 1000)


def _cores(nodes: list[Node], limits: ClusterSettings) -> list[int]:
    cores, left = [], limits.cpus or math.inf
    for node in nodes:
        cores.append(int(min(node.cpus, left)))
        left -= cores[-1]
    return [count for count in cores if count] or [1]


def _gpus(nodes: list[Node], limits: ClusterSettings) -> int:
    return int(min(sum(node.gpus for node in nodes), math.inf if limits.gpus is None else limits.gpus))
