"""From a file's bytes to a header and numbered rows of text."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice

from bs4.dammit import UnicodeDammit

from raygleason.labels.cells import Grid, as_text, check_size
from raygleason.labels.names import words_of
from raygleason.labels.parquet import read_parquet
from raygleason.labels.table import Table
from raygleason.labels.workbooks import read_workbook
from raygleason.messages.errors import InputError

HEADER_SEARCH_ROWS = 50
MAX_COLUMNS = 16_384  # As many as a spreadsheet has.
DELIMITERS = "\t;,|"
ENCODINGS = ["utf-8", "windows-1252"]  # What spreadsheets write without a byte-order mark.
NOT_A_TABLE = "this is not a CSV, TSV, xlsx or Parquet table. Save it as xlsx without a password, or as CSV UTF-8."
_NO_DATA = re.compile(r"((grand |sub)?totals?|sum|mean|average):?|cde_id:.*")  # TCGA's tables have field codes.

HeaderFit = Callable[[list[str]], int]
"""How many kinds of column a row names, of the two that a label table needs: ids, and what is said of them."""


def read_table(content: bytes | Grid, sheet: str | None, fit: HeaderFit) -> Table:
    if not isinstance(content, bytes):
        return _table(content, fit)
    if content.startswith(b"PK\x03\x04"):
        return _table(_labelled_sheet(read_workbook(content, sheet), fit), fit)
    if content.startswith(b"PAR1"):
        return _table(read_parquet(content), fit)
    return _table(_read_delimited(content, fit), fit)


def _labelled_sheet(sheets: dict[str, Grid], fit: HeaderFit) -> Grid:
    fits = {name: _best_fit(grid, fit) for name, grid in sheets.items()}
    complete = [name for name in sheets if fits[name] == 2]
    if len(complete) > 1:
        raise InputError(
            f"the sheets {' and '.join(map(repr, complete))} could each hold the labels. "
            "Name one with --set labels.sheet=NAME."
        )
    return sheets[max(sheets, key=lambda name: (fits[name], len(sheets[name])))]


def _read_delimited(content: bytes, fit: HeaderFit) -> Grid:
    text = UnicodeDammit(content, user_encodings=ENCODINGS).unicode_markup or ""
    if "\0" in text:
        raise InputError(NOT_A_TABLE)
    text = re.sub(r"\Asep=.\r?\n", "", text)  # A hint that spreadsheets do not count as a row.

    def rank_of(delimiter: str) -> tuple[int, int]:
        head = list(islice(_records(text[: 2**17], delimiter, strict=False), HEADER_SEARCH_ROWS))
        return _best_fit(head, fit), sum(map(len, head))

    delimiter = max(DELIMITERS, key=rank_of)
    text = text.rstrip(f"{delimiter}\r\n \xa0")  # Spreadsheets can save a million empty rows below the last.
    check_size(cells=text.count(delimiter))
    grid: Grid = []
    try:
        for record in _records(text, delimiter, strict=True):
            grid.append(record)
            check_size(rows=len(grid))
    except csv.Error as error:
        raise InputError(
            f"row {len(grid) + 1} cannot be split into cells ({error}). Look there for a stray quotation mark."
        ) from error
    return grid


def _records(text: str, delimiter: str, *, strict: bool) -> Iterator[list[str]]:
    for record in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict):
        yield [as_text(cell) for cell in record]


def _best_fit(grid: Grid, fit: HeaderFit) -> int:
    return max((fit(row[:MAX_COLUMNS]) for row in grid[:HEADER_SEARCH_ROWS]), default=0)


def _start(row: list[str]) -> list[str]:
    return [words_of(cell) for cell in islice(filter(None, row), 2)]


def _table(grid: Grid, fit: HeaderFit) -> Table:
    filled = {number: row for number, row in enumerate(grid, 1) if any(row)}
    if not filled:
        raise InputError("the table is empty. It needs a header and a row for each slide or patient.")

    def rank_of(number: int) -> tuple[bool, bool, int]:
        row = filled[number][:MAX_COLUMNS]
        # A title or a comment can name ids and grades too, but a header is fuller.
        return fit(row) == 2, not row[0].startswith("#"), sum(map(bool, row)) + fit(row)

    start = max(islice(filled, HEADER_SEARCH_ROWS), key=rank_of)
    header = filled[start]
    first_names = _start(header)  # A further header starts as the first does.
    rows = {
        number: row
        for number, row in filled.items()
        if number > start and _start(row) != first_names and not _NO_DATA.fullmatch(next(filter(None, row)).casefold())
    }
    if not rows:
        raise InputError("the table has no rows below its header. Add a row for each slide or patient.")
    if all(len(row) == len(header) + 1 and row[0] == str(n) for n, row in enumerate(rows.values(), 1)):
        header = ["", *header]  # R numbers the rows in a column that has no header cell.
    check_size(cells=len(header) * len(rows))
    for number, row in rows.items():
        if any(row[len(header) :]):
            raise InputError(
                f"row {number} has more cells than the header in row {start}. "
                "Put quotation marks around a cell that holds the separator, or name every column."
            )
        row[len(header) :] = [""] * (len(header) - len(row))
    return Table([name or f"column {place}" for place, name in enumerate(header, 1)], rows)
