import os
import signal
import time

import pytest

from raygleason.isolation import isolated_map
from raygleason.slides.watchdog import beat, watchdog


def decoder():
    """Made here so that it travels to the workers whole, with no need to import this file."""

    def decode(item):
        with watchdog(0.5):
            if item == "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            if item == "hang":
                time.sleep(60)
            for _ in range(40 * (item == "slow")):
                time.sleep(0.02)
                beat()
        return item

    return decode


@pytest.mark.parametrize("processes", [1, 2])
def test_a_crash_or_hang_costs_only_its_own_item(monkeypatch, processes):
    monkeypatch.setattr("raygleason.isolation.cpu_count", lambda: processes)
    items, calls = [1, "crash", *range(2, 40), "hang", 40], []
    results = list(isolated_map(decoder(), items, meanwhile=lambda: calls.append(1)))
    assert results == [None if item in ("crash", "hang") else item for item in items]
    assert calls == [1]


def test_slow_work_that_keeps_moving_is_left_alone():
    assert list(isolated_map(decoder(), ["slow"])) == ["slow"]


def test_no_items_give_no_results():
    assert list(isolated_map(decoder(), [])) == []
