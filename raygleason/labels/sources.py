"""Label tables as a caller gives them: paths, URIs or DataFrames."""

from collections.abc import Sequence
from typing import TypeAlias

import pandas as pd

from raygleason.labels.cells import Grid, as_text, check_size
from raygleason.messages.errors import InputError
from raygleason.storage.location import Location, PathLike

MAX_TABLE_BYTES = 64 * 2**20

Tables: TypeAlias = PathLike | pd.DataFrame | Sequence[PathLike | pd.DataFrame]


def label_files(tables: Tables | None) -> list[Location]:
    return [each for each in _sources(tables) if isinstance(each, Location)]


def load_tables(tables: Tables | None) -> list[tuple[str, bytes | Grid]]:
    """Each table's name for messages, and a file's content or a DataFrame's cells."""
    files = label_files(sources := _sources(tables))
    alike = len({file.name for file in files}) < len(files)
    return [
        (str(each) if alike else each.name, _read(each))
        if isinstance(each, Location)
        else (f"DataFrame {number}" if len(sources) > 1 else "The DataFrame", _cells(each))
        for number, each in enumerate(sources, 1)
    ]


def _sources(tables: Tables | None) -> list[Location | pd.DataFrame]:
    if tables is None:
        return []
    several = [tables] if isinstance(tables, PathLike | pd.DataFrame) else tables
    return [each if isinstance(each, pd.DataFrame) else Location.of(each) for each in several]


def _read(file: Location) -> bytes:
    try:
        if (file.info().size or 0) > MAX_TABLE_BYTES:
            raise InputError(f"{file} is over the limit of {MAX_TABLE_BYTES >> 20} MiB. Keep only the columns needed.")
        return file.read()
    except OSError as error:
        raise InputError(f"Cannot read the label table {file}. Check that it is a file, and its path.") from error


def _cells(frame: pd.DataFrame) -> Grid:
    """An index with a name is a column. One of text and no name is taken for the ids, if no column is surer."""
    check_size(len(frame), frame.size)
    if any(frame.index.names) or frame.index.inferred_type == "string":
        frame = frame.rename_axis([name or "id" for name in frame.index.names]).reset_index(allow_duplicates=True)
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False)
    return [[as_text(cell) for cell in row] for row in (frame.columns, *rows)]
