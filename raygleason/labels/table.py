"""A header, numbered rows of text, and the roles of the columns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from raygleason.labels.cells import as_text, is_missing
from raygleason.messages.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: dict[int, list[str]]
    """The rows that are not empty, each as wide as the header, by their number in a spreadsheet."""
    places: dict[str, int] = field(default_factory=dict)
    """The column that has each role."""

    def name(self, role: str) -> str:
        return self.header[self.places[role]]

    def cells(self, role: str) -> dict[int, str]:
        """By row, less those that are missing."""
        rows = self.rows.items() if role in self.places else ()
        return {row: cell for row, cells in rows if not is_missing(cell := cells[self.places[role]])}

    def read(self, role: str, parse: Callable[[str], T]) -> dict[int, T]:
        values = {}
        for row, cell in self.cells(role).items():
            try:
                values[row] = parse(cell)
            except ValueError as error:
                raise InputError(f"row {row}, column {self.name(role)!r}: {cell[:80]!r} {error}.") from error
        return values

    def unused(self, like: Callable[[str, list[str]], bool]) -> list[int]:
        others = [at for at in range(len(self.header)) if at not in self.places.values()]
        return [at for at in others if (cells := self.filled(at)) and like(self.header[at], cells)]

    def filled(self, place: int) -> list[str]:
        return [row[place] for row in self.rows.values() if not is_missing(row[place])]

    def spans(self, place: int, other: int) -> bool:
        """Whether a value in one column goes with two values in the other."""
        pairs = {(row[place], row[other]) for row in self.rows.values()}
        firsts = [first for first, second in pairs if not is_missing(first) and not is_missing(second)]
        return len(set(firsts)) < len(firsts)


def places_of(name: str, header: list[str]) -> list[int]:
    name = as_text(name)
    exact = [place for place, cell in enumerate(header) if cell == name]
    return exact or [place for place, cell in enumerate(header) if cell.casefold().split() == name.casefold().split()]


def listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(repr(name[:60]) for name in names[:30]) + (f" and {len(names) - 30} more" * (len(names) > 30))
