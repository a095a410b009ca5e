"""Which column means what. One is taken when its whole name and its cells agree; otherwise the user is asked."""

from contextlib import suppress

from raygleason.cohort.barcodes import parse_barcode
from raygleason.config.schema import LabelColumns
from raygleason.labels.cells import is_missing
from raygleason.labels.ids import without_extension, without_folder
from raygleason.labels.names import GRADE_ROLES, ID_ROLES, NAMES, OF_A_BIOPSY, PLAIN, meanings
from raygleason.labels.notation import parse_gleason, reconcile
from raygleason.labels.table import Table, listed, places_of
from raygleason.labels.unused import looks_like_grades
from raygleason.labels.values import bears_out
from raygleason.messages.errors import InputError

NO_COLUMN = "none"
"""As a setting's value, it says that the table has no such column."""


def named_columns(named: LabelColumns) -> dict[str, str]:
    return named.model_dump(include=set(NAMES), exclude_none=True)


def header_fit(row: list[str], named: LabelColumns, endpoint: str | None = None) -> int:
    roles = {role for cell in row for role in meanings(cell)}
    roles |= {role for role, name in named_columns(named).items() if places_of(name, row)}
    return bool(roles & ID_ROLES) + bool(roles & {*GRADE_ROLES, "mpp"} or (endpoint and places_of(endpoint, row)))


def find_columns(table: Table, settings: LabelColumns, endpoint: str | None = None) -> dict[str, int]:
    """The place of each role's column."""
    named = named_columns(settings)
    places = {role: _choose(table, role, at) for role, name in named.items() if (at := places_of(name, table.header))}
    # Another table may have the named id column, and this one its own.
    closed = {role for role in named if role in places or role not in ID_ROLES or named[role] == NO_COLUMN}
    if grades := {role for role in closed & GRADE_ROLES if named[role] != NO_COLUMN}:
        # Other grade columns may be of another specimen or reader, and must not overrule the one asked for.
        closed |= {"gleason", "isup", "diagnosis"} | (set() if grades & {"primary", "secondary"} else GRADE_ROLES)
    ranks = {role: of for role in NAMES if role not in closed and (of := _ranks(table, role, places))}

    # Beside the grade of a core, a plain "ISUP" is the case's, and beside that, "label" is something else.
    best_grade = min((rank for role in ranks.keys() & GRADE_ROLES for rank in ranks[role].values()), default=0)
    for role, of in ranks.items():
        if role == "slide" and "patient" in places:  # Cores and slides are often numbered anew for each patient.
            of = {at: rank + 5 * table.spans(at, places["patient"]) for at, rank in of.items()}
        best = min(of.values())
        tied = (best, OF_A_BIOPSY) if role in GRADE_ROLES and best == PLAIN else (best,)
        if role not in GRADE_ROLES or best == best_grade:
            places[role] = _choose(table, role, [at for at, rank in of.items() if rank in tied])
    if not places.keys() & ID_ROLES:
        raise InputError(
            "no column of slide or patient ids was recognised. "
            f"Use --set labels.slide=NAME or --set labels.patient=NAME with one of: {listed(table.header)}."
        )

    # A biopsy's grade, or a vague name, is the slide's only if no other specimen's grade is there to choose.
    others = (looks_like_grades(name, table.filled(at)) for at, name in enumerate(table.header) if not meanings(name))
    whole = places.keys() & {"gleason", "isup"} or places.keys() >= {"primary", "secondary"}
    if not whole or (best_grade > PLAIN and any(others)):
        places = {role: at for role, at in places.items() if role not in {*GRADE_ROLES, "diagnosis"}}
    if endpoint and (at := places_of(endpoint, table.header)):
        if len(at) > 1:
            raise InputError(f"{len(at)} columns are called {endpoint!r}. Rename all but the one to be learned.")
        places["endpoint"] = at[0]
    return dict(sorted(places.items(), key=lambda item: item[1]))


def _ranks(table: Table, role: str, given: dict[str, int]) -> dict[int, int]:
    """The rank of each column that could have the role."""
    ranks = {}
    has_major = any("major" in name.casefold() for name in table.header)
    for at, name in enumerate(table.header):
        third = "minor" in name.casefold() and not has_major  # Reports call a third pattern minor.
        cells = table.filled(at) if role in meanings(name) and at not in given.values() and not third else []
        if cells and bears_out(role, name, cells):
            # Of several ids, a TCGA barcode or a file's name is the one that the slides go by.
            cell = cells[len(cells) // 2]
            sure = role in ID_ROLES and (parse_barcode(cell) or without_extension(cell) != cell)
            ranks[at] = meanings(name)[role] - 10 * bool(sure)
    return ranks


def _choose(table: Table, role: str, places: list[int]) -> int:
    """The column that says all that its rivals say."""
    for at in places:
        if all(_covers(table, role, at, other) for other in places if other != at):
            return at
    names = " and ".join(f"{table.header[at]!r} (column {at + 1})" for at in places)
    raise InputError(
        f"{names} could each be the {role} column, and they differ. "
        f"Choose with --set labels.{role}=NAME, after renaming any that share a name."
    )


def _covers(table: Table, role: str, at: int, other: int) -> bool:
    pairs = {(row[at], row[other]) for row in table.rows.values() if not is_missing(row[other])}
    if role in ("patient", "site"):  # Two codes for the same men or hospitals.
        return not (any(is_missing(cell) for cell, _ in pairs) or table.spans(at, other) or table.spans(other, at))
    return all(cell == theirs or _implies(role, cell, theirs) for cell, theirs in pairs)


def _implies(role: str, cell: str, other: str) -> bool:
    if role == "gleason":
        with suppress(ValueError):
            return reconcile(parse_gleason(cell), parse_gleason(other)) == parse_gleason(cell)
    cell, other = (without_folder(without_extension(text)) for text in (cell, other))
    ours, theirs = parse_barcode(cell), parse_barcode(other)
    return role == "slide" and (theirs.lineage[0] in ours.lineage if ours and theirs else cell == other)
