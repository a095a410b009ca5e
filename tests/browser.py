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
def visiting(browser, file):
    """On leaving, require that the page kept to local files and raised no error or alert."""
    with browser.new_context(viewport={"width": 1366, "height": 900}, offline=True) as context:
        visit = Visit(page := context.new_page())
        page.on("request", lambda request: visit.requests.append(request.url))
        page.on("requestfailed", lambda request: visit.complaints.append(request.url))
        page.on("console", lambda message: visit.complaints.append(message.text))
        page.on("pageerror", lambda error: visit.complaints.append(str(error)))
        page.on("dialog", lambda alert: (visit.complaints.append(alert.message), alert.dismiss()))
        page.goto(file.as_uri())
        yield visit
    assert visit.complaints == []
    assert [url for url in visit.requests if not url.startswith(("file://", "data:"))] == []
