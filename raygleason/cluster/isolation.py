"""Work in child processes, where a native decoder's crash costs one slide and not the command."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import cloudpickle
from loky import BrokenProcessPool, ProcessPoolExecutor, cpu_count
from loky.backend import get_context

from raygleason.cluster.retries import WorkerLost, classified_errors
from raygleason.messages.errors import RaygleasonError

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_PROCESSES = 8
ITEMS_PER_PROCESS = 16
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


class ChildCrashed(Exception):
    """The child process ended before its work did."""


def isolated_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result | None]:
    """Results in order, with None for an item that ends its process."""
    done, suspects = 0, 0
    while done < len(items):
        # A crash takes the whole pool down, so the items that were under way are then tried one at a time.
        processes = 1 if suspects else min(cpu_count(), MAX_PROCESSES, 1 + (len(items) - done) // ITEMS_PER_PROCESS)
        batch = items[done : done + suspects] if suspects else items[done:]
        try:
            with process_pool(processes) as pool:
                futures = []
                # Should the pool break this early, only the futures can tell whose crash it was.
                with contextlib.suppress(BrokenProcessPool):
                    for item in batch:
                        futures.append(pool.submit(function, item))
                for future in futures:
                    yield future.result()
                    done += 1
            suspects = 0
        except BrokenProcessPool:
            if processes == 1:
                yield None
                done += 1
            suspects = 0 if processes == 1 else 3 * processes


@contextlib.contextmanager
def isolated_stream(produce: Callable[[], Iterator[Result]]) -> Iterator[Iterator[Result]]:
    """What `produce` yields in a child process, which starts at once. Iterating may raise ChildCrashed."""
    context = get_context("loky")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(
        target=_send_all, args=(cloudpickle.dumps(produce), sender, os.getpid()), env=ONE_BLAS_THREAD
    )
    child.start()
    sender.close()
    try:
        yield _receive_all(receiver)
    finally:
        child.terminate()
        child.join()
        receiver.close()


@contextlib.contextmanager
def process_pool(size: int) -> Iterator[ProcessPoolExecutor]:
    pool = ProcessPoolExecutor(size, initializer=_start_child, initargs=(os.getpid(),), env=ONE_BLAS_THREAD)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def _send_all(produce: bytes, sender: Connection, parent: int) -> None:
    _start_child(parent)
    try:
        with classified_errors():
            for item in cloudpickle.loads(produce)():
                sender.send(item)
        sender.send(StopIteration())
    except Exception as error:
        sender.send(error)


def _receive_all(receiver: Connection) -> Iterator[Any]:
    while True:
        try:
            item = receiver.recv()
        except (EOFError, OSError):
            raise ChildCrashed from None
        if isinstance(item, StopIteration):
            return
        if isinstance(item, WorkerLost):
            raise RaygleasonError(f"Reading the slide failed ({item}). Finished work is kept.")
        if isinstance(item, Exception):
            raise item
        yield item


def _start_child(parent: int) -> None:
    # Decoders print their complaints, and the slide's own error says it better.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
