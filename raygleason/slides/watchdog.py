"""Ends a worker process whose native decoder hangs, since nothing less can interrupt one."""

import contextlib
import faulthandler
import time
from collections.abc import Iterator

_patience_seconds: float | None = None
_last_beat = 0.0
STDERR = 2


@contextlib.contextmanager
def watchdog(patience_seconds: float) -> Iterator[None]:
    """Never use this in the user's own process."""
    global _patience_seconds, _last_beat
    _patience_seconds, _last_beat = patience_seconds, -float("inf")
    beat()
    try:
        yield
    finally:
        _patience_seconds = None
        faulthandler.cancel_dump_traceback_later()


def beat() -> None:
    """Report progress. A large slide may take any time, so long as it keeps moving."""
    global _last_beat
    if _patience_seconds and time.monotonic() - _last_beat > _patience_seconds / 10:
        _last_beat = time.monotonic()
        # This timer runs in C, so it fires even while a decoder holds the interpreter's lock.
        faulthandler.dump_traceback_later(_patience_seconds, exit=True, file=STDERR)
