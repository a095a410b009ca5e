"""Short work on many items, as plain Ray tasks."""

from collections.abc import Callable, Iterator
from typing import Any

import ray

from raygleason.cluster.retries import classified_errors
from raygleason.cluster.supervisor import get_result


def map_chunks(function: Callable[[Any], Any], chunks: dict[int, Any], at_once: int) -> Iterator[tuple[int, Any]]:
    """Each chunk's key and results, in any order. Ray itself retries a task whose worker is lost."""
    task, shipped = ray.remote(_apply), ray.put(function)
    waiting = list(chunks.items())[::-1]
    running: dict[ray.ObjectRef, int] = {}
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                key, chunk = waiting.pop()
                running[task.remote(shipped, chunk)] = key
            for result in ray.wait(list(running), timeout=1)[0]:
                yield running.pop(result), get_result(result)
    finally:
        for result in running:
            ray.cancel(result, force=True)


def _apply(function: Callable[[Any], Any], chunk: Any) -> list[Any]:
    with classified_errors():
        return list(function(chunk))
