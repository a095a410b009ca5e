"""Which column means what."""

import re
import unicodedata
from contextlib import suppress
from functools import lru_cache

from raygleason.cohort.barcodes import parse_barcode
from raygleason.config.schema import LabelColumns
from raygleason.labels.cells import is_missing
from raygleason.labels.ids import without_extension, without_folder
from raygleason.labels.notation import parse_gleason, reconcile
from raygleason.labels.tables import Table
from raygleason.messages.errors import InputError

ID_ROLES = frozenset({"slide", "patient"})
GRADE_ROLES = frozenset({"gleason", "primary", "secondary", "isup"})

_ID_WORDS = (
    r"(?: ?(?:id|ids|identifier|name|no|nr|num|number|code|barcode|uuid|path|file"
    r"|bcr|submitter|anon|anonymi[sz]ed|pseudo|study|unique|he))*"
)
_NOT_A_GRADE = re.compile(
    r"\b(tertiary|third|percent\w*|pct|fraction|date|comments?|notes?|length|area|confidence|probability)\b"
)


def _id(nouns: str) -> str:
    return rf"{_ID_WORDS} ?(?:(?:{nouns})s? ?)+{_ID_WORDS}"


def _pattern(ordinals: str, digit: int) -> str:
    return (
        rf"(?=.*\b({ordinals})\b).*\b(gleason|pattern|grade|gs|gp)\b.*|{ordinals}"
        rf"|(gleason|(gleason )?(pattern|grade)|gp) {digit}"
    )


# Each rule is a role, a rank and the names that fit. The first rule that fits a name gives its meaning, and a
# column of rank 1 or 2 is used only where its role has none of a lower rank.
_RULES = [
    (role, rank, re.compile(pattern))
    for role, rank, pattern in [
        ("slide", 0, _id("slide|image|img|wsi|file|scan|svs")),
        ("slide", 1, _id("sample|specimen|biopsy|core|accession")),
        ("slide", 2, "id|name|barcode|path"),
        ("patient", 0, _id("patient|pat|pt|subject|participant|person|donor|pid|mrn")),
        ("patient", 1, _id("case|submitter")),
        ("site", 0, "(data |study |tissue source )?" + _id("site|cent(?:er|re)|hospital|institution|provider|clinic")),
        ("mpp", 0, r"(\w+ )?mpp( x)?( um.*)?|(um|microns?|micromet\w+) (per )?(px|pixel)|pixel size( um)?"),
        ("primary", 0, _pattern("primary|first|major|dominant", 1)),
        ("secondary", 0, _pattern("secondary|second|minor", 2)),
        ("isup", 0, r".*\b(isup(grade)?|ggg?|grade ?group|gleason group)\b.*"),
        ("gleason", 0, r".*\b(gleason\w*|gs)\b.*"),
        ("gleason", 1, "grade|score|label"),
    ]
]


@lru_cache(4096)
def meaning(name: str) -> tuple[str, int] | None:
    """The role and the rank of a column's name."""
    if len(name) > 120:
        return None
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|ID)", " ", name).replace("%", " percent ")
    plain = unicodedata.normalize("NFKD", spaced).casefold().replace("μ", "u")
    words = " ".join(re.findall(r"[a-z]+|\d+", plain))
    if _NOT_A_GRADE.search(words):
        return None
    return next(((role, rank) for role, rank, rule in _RULES if rule.fullmatch(words)), None)


def header_fit(row: list[str], named: LabelColumns) -> int:
    roles = {found[0] for cell in row if (found := meaning(cell))}
    roles |= {role for role, name in _named(named).items() if _places_of(name, row)}
    return bool(roles & ID_ROLES) + bool(roles & {*GRADE_ROLES, "mpp"})


def find_columns(table: Table, named: LabelColumns) -> dict[str, int]:
    """The place of the column for each role that the table has."""
    candidates = {role: _places_of(name, table.header) for role, name in _named(named).items()}
    for role, places in candidates.items():
        if not places:
            raise InputError(f"no column is called {getattr(named, role)!r}. Set labels.{role} to {_any_of(table)}.")
    candidates |= _recognised(table, candidates)
    columns = {role: _choose(table, role, places) for role, places in candidates.items()}

    if not columns.keys() & ID_ROLES:
        raise InputError(
            "no column of slide or patient ids was recognised. "
            f"Use --set labels.slide=NAME or --set labels.patient=NAME with {_any_of(table)}."
        )
    if not (columns.keys() & {"gleason", "isup", "mpp"} or columns.keys() >= {"primary", "secondary"}):
        raise InputError(
            "no column with grades in it was recognised. Use --set labels.gleason=NAME, labels.isup, "
            f"or labels.primary and labels.secondary with {_any_of(table)}."
        )
    return columns


def _named(named: LabelColumns) -> dict[str, str]:
    return named.model_dump(exclude={"sheet", "ids_per_site", "codes"}, exclude_none=True)


def _places_of(name: str, header: list[str]) -> list[int]:
    name = unicodedata.normalize("NFC", name).strip()
    exact = [place for place, cell in enumerate(header) if cell == name]
    return exact or [place for place, cell in enumerate(header) if cell.casefold().split() == name.casefold().split()]


def _recognised(table: Table, named: dict[str, list[int]]) -> dict[str, list[int]]:
    """The best candidates for each role that the user left open."""
    closed = set(named)
    if closed & GRADE_ROLES:
        # Other grade columns may be of another specimen or reader, and must not overrule the one asked for.
        closed |= {"gleason", "isup"} if closed & {"primary", "secondary"} else GRADE_ROLES
    taken = {place for places in named.values() for place in places}
    ranks: dict[str, dict[int, int]] = {}
    for place, name in enumerate(table.header):
        found = meaning(name)
        if found and found[0] not in closed and place not in taken and (cells := _filled(table, place)):
            role, rank = found
            # TCGA's tables have several ids for a patient, and only the barcode is in the slides' names.
            barcodes = role in ID_ROLES and parse_barcode(cells[len(cells) // 2])
            ranks.setdefault(role, {})[place] = rank - 10 if barcodes else rank
    if len(ranks.keys() & GRADE_ROLES) > 1 and min(ranks.get("gleason", {}).values(), default=0) > 0:
        del ranks["gleason"]  # Beside a real grade column, "label" or "score" is something else.
    return {role: [place for place in of if of[place] == min(of.values())] for role, of in ranks.items()}


def _filled(table: Table, place: int) -> list[str]:
    return [row[place] for row in table.rows.values() if not is_missing(row[place])]


def _choose(table: Table, role: str, places: list[int]) -> int:
    """The column that says all that its rivals say."""
    for place in places:
        others = [other for other in places if other != place]
        if all(_covers(role, row[place], row[other]) for other in others for row in table.rows.values()):
            return place
    names = " and ".join(f"{table.header[place]!r} (column {place + 1})" for place in places)
    raise InputError(
        f"{names} could each be the {role} column, and they differ. "
        f"Choose with --set labels.{role}=NAME, after renaming any that share a name."
    )


def _covers(role: str, cell: str, other: str) -> bool:
    if cell == other or is_missing(other) or (meaning(cell) and meaning(other)):
        return True
    if role == "gleason":
        with suppress(ValueError):
            return reconcile(parse_gleason(cell), parse_gleason(other)) == parse_gleason(cell)
    if role == "slide":
        cell, other = (without_folder(without_extension(text)) for text in (cell, other))
        ours, theirs = parse_barcode(cell), parse_barcode(other)
        return theirs.lineage[0] in ours.lineage if ours and theirs else cell == other
    return False


def _any_of(table: Table) -> str:
    shown = ", ".join(repr(name[:60]) for name in table.header[:30])
    return f"one of: {shown}" + (f" and {len(table.header) - 30} more" if len(table.header) > 30 else "")
