"""The viewer, in Chromium: on a large JPEG 2000 slide, and with a list of 10,000."""

import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from playwright.sync_api import sync_playwright

from benchmarks.commands import trained_run
from benchmarks.measure import raygleason, show
from benchmarks.slides import large_slides

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
LOADED = "() => document.body.dataset.shown && !document.querySelector('#map .leaflet-tile:not(.leaflet-tile-loaded)')"
MANY = 10_000


def viewer(work: Path) -> None:
    run, many = work / "viewed", work / "viewed-many"
    raygleason("predict", large_slides(work) / "jpeg2000.svs", "--model", trained_run(work) / "model", out=run)
    show("Its run folder", f"{sum(file.stat().st_size for file in run.rglob('*')) / 1e6:.1f} MB")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        with _served(run, "one large slide") as url:
            show("First view", f"{_seconds(page, url):.2f} s")
            places = [(x, y) for x in (30_000, 45_000, 60_000) for y in (25_000, 38_000, 50_000)]
            for name, zoom in {"full power": 0, "half power": -1}.items():
                moves = [
                    f"slideMap.map.setView([{y}, {x + 4000 * zoom}], {zoom}, {{animate: false}})" for x, y in places
                ]
                times = [_seconds(page, move) for move in moves]
                show(f"A new screen at {name}", f"{statistics.median(times):.2f} s, at worst {max(times):.2f} s")

        shutil.copytree(run, many, dirs_exist_ok=True)
        for name in ("slides", "predictions"):
            table = pd.read_parquet(run / f"{name}.parquet")
            ids = [table["slide_id"][0], *(f"copy-{number}" for number in range(1, MANY))]
            table.iloc[[0] * MANY].assign(slide_id=ids).to_parquet(many / f"{name}.parquet", index=False)
        with _served(many, f"{MANY:,} slides") as url:
            show("First view", f"{_seconds(page, url):.2f} s")
            show("Sorting the list", f"{_seconds(page, 'slides.sortBy(slides.columns[0], -1)'):.2f} s")


@contextmanager
def _served(run: Path, name: str) -> Iterator[str]:
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "raygleason", "view", run], stdout=subprocess.PIPE, text=True
    ) as server:
        assert server.stdout
        url = server.stdout.readline().split()[-1]
        show(f"view, {name}", f"listening after {time.perf_counter() - started:.1f} s")
        try:
            yield url
        finally:
            server.terminate()


def _seconds(page: Any, action: str) -> float:
    """From an address or a script, until every tile on the screen has loaded."""
    started = time.perf_counter()
    if action.startswith("http"):
        page.goto(action)
    else:
        page.evaluate(f"() => {{ {action} }}")
    page.wait_for_function(LOADED)
    return time.perf_counter() - started
