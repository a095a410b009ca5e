"""The time and the memory of a whole command."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

# Reading every process's memory map is slow enough to show in the time.
SAMPLE_SECONDS = 2.0
ON_RAY = ("--address", "local")


class Cost(NamedTuple):
    """Memory is the peak, over all processes, of the proportional set size, which counts a shared page once."""

    seconds: float
    gigabytes: float
    core_seconds: float
    """Of the whole machine."""


def measure(*command: object) -> Cost:
    started, peak, busy = time.perf_counter(), 0, _busy_seconds()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        parent = psutil.Process(process.pid)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(each.memory_full_info().pss for each in (parent, *parent.children(True))))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_SECONDS)
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"{command} failed:\n{log.read()[-4000:]}")
    return Cost(time.perf_counter() - started, peak / 1e9, _busy_seconds() - busy)


def _busy_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system


def raygleason(*arguments: object, out: Path, prefix: tuple[str, ...] = ()) -> Cost:
    """Into an empty folder, so that nothing is reused."""
    shutil.rmtree(out, ignore_errors=True)
    return measure(*prefix, sys.executable, "-m", "raygleason", *arguments, "--out", out)


def show(work: str, result: str) -> None:
    print(f"{work:<44} {result}", flush=True)


def versus(ours: float, theirs: float, unit: str = "s") -> str:
    return f"{theirs / ours:.1f}x ({ours:.1f} {unit} against {theirs:.1f} {unit})"
