"""The files that paths, folders, globs or URIs stand for."""

import fnmatch
import glob
import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator

from pyarrow.fs import FileInfo, FileType

from raygleason.messages.errors import InputError
from raygleason.storage import layout
from raygleason.storage.location import Location, Paths, locations

MAX_SLIDES = 200_000
IGNORED_FOLDERS = {"logs", "__MACOSX", "lost+found", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


def find_files(source: Paths) -> dict[Location, FileInfo]:
    """Hidden files, download logs and our own output are left out."""
    return {file: info for location in locations(source) for file, info in _found_at(location).items()}


def _found_at(location: Location) -> dict[Location, FileInfo]:
    try:
        # A name that exists is never a pattern: brackets are common in slide names.
        exists = os.path.lexists(location.path) if location.is_local else location.exists()
        matches = [location] if exists else _expand(location)
        if not matches:
            raise InputError(f"{location} does not exist, or matches nothing. Check the path.")
        found: dict[Location, FileInfo] = {}
        for match in matches:
            file, info = _local_file(match.path) if match.is_local else (match, match.info())
            found |= _visible(match) if info.type == FileType.Directory else {file: info}
    except OSError as error:
        raise InputError(f"Cannot list {location}: {error}. Check the path and your permissions.") from error
    return found


def files_in(folder: Location, recursive: bool = False) -> dict[Location, FileInfo]:
    """A folder's files, less hidden ones. A folder that is missing has none."""
    if folder.is_local:
        return dict(_walk(folder.path, recursive, set())) if os.path.isdir(folder.path) else {}
    files = folder.files(recursive).items()
    return {file: info for file, info in files if not any(map(_ignored, file.uri.removeprefix(folder.uri).split("/")))}


def has_unreadable_name(file: Location) -> bool:
    """Such a file is listed with its odd bytes spelt out, so that it can be named but not opened."""
    return bool(re.search(r"\\x[89a-f][0-9a-f]", file.uri)) and not file.exists()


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
    files = files_in(folder, recursive=True)
    runs = [file.parent for file in files if file.name == layout.INFO_FILE and layout.read_run_info(file)]
    ours = tuple(f"{run / subfolder}/" for run in runs for subfolder in layout.SUBFOLDERS)
    return {
        file: info
        for file, info in files.items()
        if not (file.uri.startswith(ours) and file.suffix in layout.OWN_SUFFIXES)
    }


def _ignored(name: str) -> bool:
    return name.startswith(".") or name in IGNORED_FOLDERS


def _walk(folder: str, recursive: bool, seen: set[str]) -> Iterator[tuple[Location, FileInfo]]:
    """Arrow's listing would stop at a loop of links, at a locked lost+found and at a name that is not UTF-8."""
    seen.add(os.path.realpath(folder))
    for path in (os.path.join(folder, name) for name in sorted(os.listdir(folder)) if not _ignored(name)):
        file, info = _local_file(path)
        if info.type != FileType.Directory:
            yield file, info
        elif recursive and os.path.realpath(path) not in seen:
            yield from _walk(path, recursive, seen)


def _local_file(path: str) -> tuple[Location, FileInfo]:
    """A link to nothing has no size, and nor has a pipe, which would block its reader."""
    shown = os.fsencode(path).decode(errors="backslashreplace")
    if not os.path.exists(path):
        return Location(shown), FileInfo(shown, FileType.NotFound)
    found = os.stat(path)
    kind = FileType.Directory if stat.S_ISDIR(found.st_mode) else FileType.File
    return Location(shown), FileInfo(shown, kind, size=found.st_size, mtime_ns=found.st_mtime_ns)


def _expand(pattern: Location) -> list[Location]:
    if pattern.is_local:
        return [Location(path) for path in sorted(glob.glob(pattern.uri, recursive=True))]
    fixed = re.split(r"[*?[]", pattern.uri)[0]
    if fixed == pattern.uri:
        return []
    candidates = _visible(Location(fixed).parent)
    return [file for file in candidates if fnmatch.fnmatchcase(file.uri, pattern.uri.replace("**/", "*"))]
