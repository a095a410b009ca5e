"""The files that a path, folder, glob or URI stands for."""

import fnmatch
import glob
import re
from collections import defaultdict
from collections.abc import Iterable

from pyarrow.fs import FileInfo, FileType

from raygleason.errors import InputError
from raygleason.storage import Location, PathLike

MAX_SLIDES = 200_000
RUN_MARKER = "run.json"
IGNORED_FOLDERS = {"logs", "__MACOSX"}
RUN_SUBFOLDERS = ("embeddings", "extractor", "figures", "model", "pictures", "work")


def find_files(source: PathLike) -> dict[Location, FileInfo]:
    """Hidden files, download logs and our own output are left out."""
    location = Location.of(source)
    try:
        # A name that exists is never a pattern: brackets are common in slide names.
        matches = [location] if location.exists() else _expand(location)
        if not matches:
            raise InputError(f"{location} does not exist, or matches nothing. Check the path.")
        found: dict[Location, FileInfo] = {}
        for match in matches:
            info = match.info()
            found |= _visible(match) if info.type == FileType.Directory else {match: info}
    except OSError as error:
        raise InputError(f"Cannot list {location}: {error}. Check the path and your permissions.") from error
    return found


def require_distinct_ids(named: Iterable[tuple[str, Location]]) -> None:
    places = defaultdict(list)
    for slide_id, location in named:
        places[slide_id].append(str(location))
    if len(places) > MAX_SLIDES:
        raise InputError(f"{len(places):,} slides are over the limit of {MAX_SLIDES:,}. Split the cohort.")
    if clashes := [" and ".join(files) for files in places.values() if len(files) > 1]:
        more = f" (and {len(clashes) - 5} more)" if len(clashes) > 5 else ""
        raise InputError(
            f"Files would share a slide id: {'; '.join(clashes[:5])}{more}. "
            "Rename or move one of each, or pick one kind with a pattern such as 'slides/**/*.svs'."
        )


def _visible(folder: Location) -> dict[Location, FileInfo]:
    files = folder.files(recursive=True)
    runs = [file.parent for file in files if file.name == RUN_MARKER]
    ours = tuple(f"{run / subfolder}/" for run in runs for subfolder in RUN_SUBFOLDERS)

    def ignored(file: Location) -> bool:
        parts = file.uri.removeprefix(folder.uri).strip("/").split("/")
        return file.uri.startswith(ours) or any(part.startswith(".") or part in IGNORED_FOLDERS for part in parts)

    return {file: info for file, info in files.items() if not ignored(file)}


def _expand(pattern: Location) -> list[Location]:
    if pattern.is_local:
        return [Location(path) for path in sorted(glob.glob(pattern.uri, recursive=True))]
    fixed = re.split(r"[*?[]", pattern.uri)[0]
    if fixed == pattern.uri:
        return []
    candidates = _visible(Location(fixed).parent)
    return [file for file in candidates if fnmatch.fnmatchcase(file.uri, pattern.uri.replace("**/", "*"))]
