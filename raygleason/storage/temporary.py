"""Temporary folders that may hold patients' data."""

import contextlib
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

# It waits for its input to close, which happens however this process ends. In the background of a session of its
# own, it outlives a signal to our process group and Ray's killing of a worker's children.
REMOVE_WHEN_CLOSED = 'exec 3<&0; (trap "" TERM HUP; read -r _ <&3; rm -rf -- "$0" || { sleep 3; rm -rf -- "$0"; }) &'


@contextlib.contextmanager
def private_folder(parent: str | None = None) -> Iterator[Path]:
    """A folder that only this user can enter, and that is removed even if this process is killed."""
    folder = tempfile.mkdtemp(prefix="raygleason-", dir=parent)
    with subprocess.Popen(
        ["/bin/sh", "-c", REMOVE_WHEN_CLOSED, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as starter:
        starter.wait()
        try:
            yield Path(folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
