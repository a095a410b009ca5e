"""Which column means what. One is taken when its whole name and its cells agree; otherwise the user is asked."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from raygleason.cohort.barcodes import parse_barcode
from raygleason.config.schema import LabelColumns
from raygleason.labels.cells import as_text, is_missing
from raygleason.labels.ids import without_extension, without_folder
from raygleason.labels.names import GRADE_ROLES, ID_ROLES, OF_A_BIOPSY, meanings
from raygleason.labels.notation import parse_gleason, reconcile
from raygleason.labels.tables import Table
from raygleason.labels.values import bears_out, looks_like_grades
from raygleason.messages.errors import InputError

NO_COLUMN = "none"
"""As a setting's value, it says that the table has no such column."""
_FINDINGS = GRADE_ROLES | {"diagnosis"}


@dataclass(frozen=True)
class Columns:
    table: Table
    places: dict[str, int]
    """By role."""

    def name(self, role: str) -> str:
        return self.table.header[self.places[role]]

    def unused(self, like: Callable[[str, list[str]], bool]) -> list[int]:
        others = sorted(set(range(len(self.table.header))) - set(self.places.values()))
        return [at for at in others if (cells := self.table.filled(at)) and like(self.table.header[at], cells)]


def named_columns(named: LabelColumns) -> dict[str, str]:
    return named.model_dump(exclude={"sheet", "ids_per_site", "codes"}, exclude_none=True)


def places_of(name: str, header: list[str]) -> list[int]:
    name = as_text(name)
    exact = [place for place, cell in enumerate(header) if cell == name]
    return exact or [place for place, cell in enumerate(header) if cell.casefold().split() == name.casefold().split()]


def header_fit(row: list[str], named: LabelColumns) -> int:
    roles = {role for cell in row for role in meanings(cell)}
    roles |= {role for role, name in named_columns(named).items() if places_of(name, row)}
    return bool(roles & ID_ROLES) + bool(roles & {*GRADE_ROLES, "mpp"})


def find_columns(table: Table, settings: LabelColumns) -> Columns:
    named = named_columns(settings)
    given = {role: places for role, name in named.items() if (places := places_of(name, table.header))}
    # Another table may have the named id column, and this one its own.
    closed = {role for role in named if role in given or role not in ID_ROLES or named[role] == NO_COLUMN}
    if grades := {role for role in closed & GRADE_ROLES if named[role] != NO_COLUMN}:
        # Other grade columns may be of another specimen or reader, and must not overrule the one asked for.
        closed |= {"gleason", "isup", "diagnosis"} if grades & {"primary", "secondary"} else _FINDINGS
    ranks = _candidates(table, closed, {place for places in given.values() for place in places})

    columns = Columns(table, {role: _choose(table, role, places) for role, places in given.items()})
    for role in sorted(ranks, key=lambda role: role != "patient"):
        if role == "slide" and "patient" in columns.places:
            # Cores and slides are often numbered anew for each patient.
            ranks[role] = {
                at: rank + 5 * table.spans(at, columns.places["patient"]) for at, rank in ranks[role].items()
            }
        best = min(ranks[role].values())
        tied = (best, OF_A_BIOPSY) if role in GRADE_ROLES and best == 1 else (best,)
        columns.places[role] = _choose(table, role, [at for at, rank in ranks[role].items() if rank in tied])

    if not columns.places.keys() & ID_ROLES:
        raise InputError(
            "no column of slide or patient ids was recognised. "
            f"Use --set labels.slide=NAME or --set labels.patient=NAME with one of: {listed(table.header)}."
        )
    # A biopsy's grade is the slide's only if no other specimen's is there to choose.
    doubtful = any(min(ranks[role].values()) >= OF_A_BIOPSY for role in ranks.keys() & GRADE_ROLES)
    half = not columns.places.keys() & {"gleason", "isup"} and not columns.places.keys() >= {"primary", "secondary"}
    rivals = [at for at in columns.unused(looks_like_grades) if not meanings(table.header[at])] if doubtful else []
    unused = _FINDINGS if half or rivals else ()
    kept = sorted(columns.places.items(), key=lambda item: item[1])
    return Columns(table, {role: place for role, place in kept if role not in unused})


def listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(repr(name[:60]) for name in names[:30]) + (f" and {len(names) - 30} more" * (len(names) > 30))


def _candidates(table: Table, closed: set[str], taken: set[int]) -> dict[str, dict[int, int]]:
    """For each open role, the rank of each column that could have it."""
    ranks: dict[str, dict[int, int]] = {}
    has_major = any("major" in name.casefold() for name in table.header)
    for place, name in enumerate(table.header):
        if place in taken or ("minor" in name.casefold() and not has_major):  # Reports call a third pattern minor.
            continue
        for role, rank in meanings(name).items():
            if role not in closed and (cells := table.filled(place)) and bears_out(role, rank, name, cells):
                # Of several ids, a TCGA barcode or a file's name is the one that the slides go by.
                cell = cells[len(cells) // 2]
                sure = role in ID_ROLES and (parse_barcode(cell) or without_extension(cell) != cell)
                ranks.setdefault(role, {})[place] = rank - 10 * bool(sure)
    # Beside the grade of a core, a plain "ISUP" is the case's, and beside that, "label" is something else.
    best = min((rank for role in ranks.keys() & GRADE_ROLES for rank in ranks[role].values()), default=0)
    return {role: of for role, of in ranks.items() if role not in GRADE_ROLES or best in of.values()}


def _choose(table: Table, role: str, places: list[int]) -> int:
    """The column that says all that its rivals say."""
    for place in places:
        if all(_covers(table, role, place, other) for other in places if other != place):
            return place
    names = " and ".join(f"{table.header[place]!r} (column {place + 1})" for place in places)
    raise InputError(
        f"{names} could each be the {role} column, and they differ. "
        f"Choose with --set labels.{role}=NAME, after renaming any that share a name."
    )


def _covers(table: Table, role: str, place: int, other: int) -> bool:
    pairs = {(row[place], row[other]) for row in table.rows.values() if not is_missing(row[other])}
    if role in ("patient", "site"):  # Two codes for the same men or hospitals.
        return not (
            any(is_missing(cell) for cell, _ in pairs) or table.spans(place, other) or table.spans(other, place)
        )
    return all(
        cell == theirs or (meanings(cell) and meanings(theirs)) or _says(role, cell, theirs) for cell, theirs in pairs
    )


def _says(role: str, cell: str, other: str) -> bool:
    if role == "gleason":
        with suppress(ValueError):
            return reconcile(parse_gleason(cell), parse_gleason(other)) == parse_gleason(cell)
    if role == "slide":
        cell, other = (without_folder(without_extension(text)) for text in (cell, other))
        ours, theirs = parse_barcode(cell), parse_barcode(other)
        return theirs.lineage[0] in ours.lineage if ours and theirs else cell == other
    return False
