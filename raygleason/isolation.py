"""Work in child processes, where a native decoder's crash costs one slide and not the command."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from loky import BrokenProcessPool, ProcessPoolExecutor, cpu_count

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_PROCESSES = 8
ITEMS_PER_PROCESS = 16


def isolated_map(
    function: Callable[[Item], Result], items: Sequence[Item], meanwhile: Callable[[], object] = lambda: None
) -> Iterator[Result | None]:
    """Results in order, with None for an item that ends its process. `meanwhile` is called once they have started."""
    done, suspects, started = 0, 0, False
    while done < len(items):
        # A crash takes the whole pool down, so the items that were under way are then tried one at a time.
        processes = 1 if suspects else min(cpu_count(), MAX_PROCESSES, 1 + (len(items) - done) // ITEMS_PER_PROCESS)
        batch = items[done : done + suspects] if suspects else items[done:]
        pool = ProcessPoolExecutor(processes, initializer=_silence, env={"OPENBLAS_NUM_THREADS": "1"})
        try:
            futures = []
            # Should the pool break this early, only the futures can tell whose crash it was.
            with contextlib.suppress(BrokenProcessPool):
                for item in batch:
                    futures.append(pool.submit(function, item))
            if not started:
                started = True
                meanwhile()
            for future in futures:
                yield future.result()
                done += 1
            suspects = 0
        except BrokenProcessPool:
            if processes == 1:
                yield None
                done += 1
            suspects = 0 if processes == 1 else 3 * processes
        finally:
            pool.shutdown(kill_workers=True)


def _silence() -> None:
    """Decoders print their complaints, and the slide's own error says it better."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
