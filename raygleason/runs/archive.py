"""Keeping what a command would otherwise overwrite, in the run folder's `previous/`."""

import hashlib
import itertools
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from raygleason.storage.layout import RunLayout
from raygleason.storage.location import Location

COPYING_THREADS = 8


def next_archive(run: RunLayout) -> RunLayout:
    return RunLayout(next(place for number in itertools.count(1) if not (place := run.previous(number)).exists()))


def copy_files(files: Iterable[Location], run: RunLayout, archive: RunLayout) -> None:
    """To the same places below the archive, so that a report's links still hold."""
    with ThreadPoolExecutor(COPYING_THREADS) as pool:
        list(pool.map(lambda file: (archive.root / run.relative(file)).write(file.read()), files))


def move_files(locations: Iterable[Location], run: RunLayout, archive: RunLayout) -> None:
    for location in locations:
        for file in location.files(recursive=True) if location.is_folder() else [location]:
            file.move(archive.root / run.relative(file))
        location.remove()


def editable_files(run: RunLayout) -> dict[str, str]:
    """A hash of each file that a rerun writes again and that a user may well have edited, by its relative path."""
    top = {*run.results, run.config_file, run.table("slides")} - {run.table("evidence")}
    files = [*(file for file in run.root.files() if file in top), *run.figures.files()]
    return {run.relative(file): hashlib.sha256(file.read()).hexdigest()[:16] for file in files}
