"""What every table format comes down to: a bounded grid of text cells."""

import re
import unicodedata
from functools import lru_cache

from raygleason.messages.errors import InputError

MAX_ROWS = 200_000
MAX_CELLS = 5_000_000
MAX_UNPACKED_BYTES = 128 * 2**20
MAX_CELL_LENGTH = 1000  # Longer than any id or grade; the rest of a comment is of no use here.

Grid = list[list[str]]

_MISSING = re.compile(
    r"['\[<(#]?(|[-–—.?]+|n[./]?a\.?|nan|null|none|nd|missing|unknown|pending"
    r"|not[ _](available|applicable|reported|evaluated|graded))[\]>)]?",
    re.IGNORECASE,
)
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\x1a]")


def as_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # Spreadsheets hold the id 12 as 12.0.
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    text = _INVISIBLE.sub("", str(value)[:MAX_CELL_LENGTH]).replace("\N{NO-BREAK SPACE}", " ")
    return unicodedata.normalize("NFC", text).strip()


@lru_cache(4096)
def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell) is not None


def check_size(rows: int = 0, cells: int = 0, unpacked_bytes: int = 0) -> None:
    for size, limit, unit in (
        (rows, MAX_ROWS, "rows"),
        (cells, MAX_CELLS, "cells"),
        (unpacked_bytes, MAX_UNPACKED_BYTES, "bytes when unpacked"),
    ):
        if size > limit:
            raise InputError(
                f"the table has more than {limit:,} {unit}. Copy the cohort's id and grade columns to a new file."
            )
