"""Ends a worker process whose native decoder hangs, since nothing less can interrupt one."""

import contextlib
import faulthandler
import time
from collections.abc import Iterator

_timeout_seconds: float | None = None
_last_heartbeat = 0.0
STDERR = 2
CRASHED = "It crashes or hangs the image decoder. The file is probably damaged: copy or scan it again."


@contextlib.contextmanager
def watchdog(timeout_seconds: float) -> Iterator[None]:
    """Never use this in the user's own process."""
    global _timeout_seconds, _last_heartbeat
    _timeout_seconds, _last_heartbeat = timeout_seconds, -float("inf")
    heartbeat()
    try:
        yield
    finally:
        _timeout_seconds = None
        faulthandler.cancel_dump_traceback_later()


def heartbeat() -> None:
    """Report progress. A large slide may take any time, so long as it keeps moving."""
    global _last_heartbeat
    if _timeout_seconds and time.monotonic() - _last_heartbeat > _timeout_seconds / 10:
        _last_heartbeat = time.monotonic()
        # This timer runs in C, so it fires even while a decoder holds the interpreter's lock.
        faulthandler.dump_traceback_later(_timeout_seconds, exit=True, file=STDERR)
