"""Headless Chromium, and a record of all that a page asks for or complains of."""

import contextlib
import shutil
from dataclasses import dataclass, field

import pytest

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@dataclass
class Visit:
    page: object
    requests: list = field(default_factory=list)
    complaints: list = field(default_factory=list)


@contextlib.contextmanager
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@contextlib.contextmanager
def visiting(browser, place, width=1366):
    """A file or the viewer's address. On leaving, require that the page kept to that, and raised no error or alert."""
    url = place if isinstance(place, str) else place.as_uri()
    home = url.partition("#")[0] if url.startswith("http") else "file://"
    with browser.new_context(viewport={"width": width, "height": 900}, offline=home == "file://") as context:
        visit = Visit(page := context.new_page())
        page.on("request", lambda request: visit.requests.append(request.url))
        # The viewer gives up on tiles that have left the screen.
        page.on("requestfailed", lambda request: "ABORTED" in request.failure or visit.complaints.append(request.url))
        page.on("console", lambda message: visit.complaints.append(message.text))
        page.on("pageerror", lambda error: visit.complaints.append(str(error)))
        page.on("dialog", lambda alert: (visit.complaints.append(alert.message), alert.dismiss()))
        page.goto(url)
        yield visit
    assert visit.complaints == []
    assert [url for url in visit.requests if not url.startswith((home, "data:"))] == []
