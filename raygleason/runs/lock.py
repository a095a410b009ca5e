"""One command at a time in a folder. A killed command's lock expires by itself."""

import contextlib
import os
import threading
import time
import uuid
from collections.abc import Iterator

from filelock import FileLock, Timeout

from raygleason.messages.errors import InputError, RaygleasonError
from raygleason.storage.location import Location

HEARTBEAT_SECONDS = 1.0
EXPIRY_SECONDS = 8.0


@contextlib.contextmanager
def lock_folder(file: Location) -> Iterator[None]:
    busy = InputError(f"Another raygleason command is using {file.parent}. Wait for it, or choose another --out.")
    with (_file_lock if file.is_local else _lease)(file, busy):
        yield


@contextlib.contextmanager
def _file_lock(file: Location, busy: InputError) -> Iterator[None]:
    try:
        os.makedirs(file.parent.path, exist_ok=True)
        lock = FileLock(file.path).acquire(timeout=0)
    except Timeout:
        raise busy from None
    except OSError as error:
        raise InputError(f"Cannot write to {file.parent}: {error.strerror}. Choose another --out.") from error
    with lock:
        yield


@contextlib.contextmanager
def _lease(file: Location, busy: InputError) -> Iterator[None]:
    """Object stores have no locks. The holder keeps changing a file, so one that stands still is free."""

    def current() -> bytes:
        with contextlib.suppress(FileNotFoundError):
            return file.read()
        return b""

    if seen := current():
        deadline = time.monotonic() + EXPIRY_SECONDS
        while time.monotonic() < deadline and (now := current()):
            if now != seen:
                raise busy
            time.sleep(HEARTBEAT_SECONDS / 2)

    owner, released = uuid.uuid4().hex, threading.Event()
    file.write(owner)
    # Of two commands that start together, the one that wrote last goes on.
    time.sleep(HEARTBEAT_SECONDS)
    if current() != owner.encode():
        raise busy

    def heartbeat() -> None:
        while not released.wait(HEARTBEAT_SECONDS):
            with contextlib.suppress(RaygleasonError):  # the next heartbeat tries again
                file.write(f"{owner} {time.time()}")

    renewer = threading.Thread(target=heartbeat, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        file.remove()
