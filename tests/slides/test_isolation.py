import faulthandler
import itertools
import os
import signal
import threading
from types import SimpleNamespace

import pytest

from raygleason.cluster.isolation import ChildCrashed, isolated_map, isolated_stream
from raygleason.messages.errors import RaygleasonError
from raygleason.slides import watchdog as watchdog_module
from raygleason.slides.watchdog import heartbeat, watchdog


def decoder():
    """Made here so that it travels to the workers whole, with no need to import this file."""

    def decode(item):
        if item == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if item == "hang":
            with watchdog(0.1):
                threading.Event().wait()
        return item

    return decode


@pytest.mark.parametrize("processes", [1, 2])
def test_a_crash_or_hang_costs_only_its_own_item(monkeypatch, processes):
    monkeypatch.setattr("raygleason.cluster.isolation.cpu_count", lambda: processes)
    items = [1, "crash", *range(2, 40), "hang", 40]
    results = list(isolated_map(decoder(), items))
    assert results == [None if item in ("crash", "hang") else item for item in items]


def test_each_heartbeat_puts_the_watchdog_off_again(monkeypatch):
    clock, armed = itertools.count(step=20), []
    monkeypatch.setattr(watchdog_module, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(faulthandler, "dump_traceback_later", lambda seconds, **_: armed.append(seconds))
    with watchdog(100):
        heartbeat()
        heartbeat()
    heartbeat()
    assert armed == [100] * 3


def test_a_stream_gives_what_came_before_its_crash():
    def produce():
        yield from (1, 2)
        os.kill(os.getpid(), signal.SIGSEGV)

    with isolated_stream(produce) as items:
        assert (next(items), next(items)) == (1, 2)
        with pytest.raises(ChildCrashed):
            next(items)


def test_a_bug_in_a_stream_is_no_crash():
    with isolated_stream(lambda: iter([1 / 0])) as items, pytest.raises(RaygleasonError, match="ZeroDivisionError"):
        next(items)


def test_no_items_give_no_results():
    assert list(isolated_map(decoder(), [])) == []
