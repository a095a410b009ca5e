"""A categorical column, such as recurrence, that is learned in place of the grade."""

import re
from collections.abc import Iterable

from raygleason.labels.cells import is_missing
from raygleason.labels.table import Table

# TCGA brackets every reason for a missing value, as in [Discrepancy].
_NO_VALUE = re.compile(r"\[.*\]")
_NEGATIVE = re.compile(r"(n|no|non|not|none|neg|negative|false|absent|benign|normal|control|low|alive|wt|wild)\b.*")


def read_values(table: Table, codes: dict[str, str]) -> dict[int, str]:
    """Each row's value, in the spelling of its first use. "None" is one, as in a column of treatments."""
    if "endpoint" not in table.places:
        return {}
    meaning_of = {value_key(code): meaning for code, meaning in codes.items()}
    spellings: dict[str, str] = {}
    values = {}
    for row, cells in table.rows.items():
        cell = cells[table.places["endpoint"]]
        cell = meaning_of.get(value_key(cell), cell)
        if value_key(cell) == "none" or not (is_missing(cell) or _NO_VALUE.fullmatch(cell)):
            values[row] = spellings.setdefault(value_key(cell), _without_decimals(cell))
    return values


def value_key(text: str) -> str:
    """The same for Yes and YES, and for 1 and 1.0."""
    return _without_decimals(" ".join(text.casefold().split()))


def in_order(values: Iterable[str]) -> list[str]:
    """Words of denial first, so that the positive class is the last; then by the alphabet, and numbers by size."""

    def place(value: str) -> tuple[bool, list[str]]:
        parts = re.split(r"(\d+)", key := value_key(value))
        return not _NEGATIVE.fullmatch(key), [part.zfill(20) if part.isdecimal() else part for part in parts]

    return sorted(set(values), key=place)


def _without_decimals(text: str) -> str:
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)
