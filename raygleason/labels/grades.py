"""Each row's grade, from all the columns that state it."""

import re
from collections import defaultdict
from dataclasses import replace

from raygleason.cohort.grade import Grade
from raygleason.config.schema import LabelColumns
from raygleason.labels.label import name_rows
from raygleason.labels.names import GRADE_ROLES, ID_ROLES, meanings, words_of
from raygleason.labels.notation import (
    BARE_SEVEN,
    BENIGN,
    from_patterns,
    parse_gleason,
    parse_isup,
    parse_pattern,
    reconcile,
    says_benign,
    says_ungraded,
)
from raygleason.labels.table import Table
from raygleason.messages.errors import InputError

Stated = dict[int, dict[str, Grade]]
"""Each row's grades by role, the most exact first. That of the two patterns is under `primary`."""
Remarks = dict[str, list[int]]

_TUMOUR = (
    "((percent|length|has) (of )?)?(cancer|tumou?r|carcinoma|malignant|malignancy)"
    "( (present|in core|involvement|extent|length|percent|mm|y n|yes no|[?]))*"
)
_NO = re.compile(r"0([.,]0+)? ?(%|mm)?|no?|false|absent", re.IGNORECASE)
_CONTRADICTIONS = {
    "gleason": "The Gleason score contradicts the patterns, so the patterns are used",
    "isup": "The ISUP grade contradicts the Gleason score, so the score is used",
}


def read_grades(table: Table, named: LabelColumns, remarks: Remarks) -> dict[int, Grade]:
    codes = {_code(code): meaning for code, meaning in named.codes.items()}
    table = _decoded(table, codes) if codes else table
    ungraded = {row for role in GRADE_ROLES for row, cell in table.cells(role).items() if says_ungraded(cell)}
    stated = _stated(replace(table, rows={row: cells for row, cells in table.rows.items() if row not in ungraded}))
    if table.places.keys() >= ID_ROLES:
        _drop_grades_of_cases(stated, table, remarks)
    cancers = [row for row, grades in stated.items() if set(grades.values()) - {BENIGN}]
    clear = {} if named.gleason or named.isup or named.primary else rows_without_tumour(table)
    if rows := [row for row in cancers if row in clear]:
        raise InputError(
            f"{clear[rows[0]]!r} shows no tumour in {name_rows(rows)}, so the grade there may be the case's. "
            "Give each slide its own, or to use it anyway, name its column, as in --set labels.gleason=NAME."
        )
    grades = _agreed(stated, table, remarks)
    if not codes.keys() & {"1", "2"}:
        _check_patterns(stated)

    diagnoses = table.cells("diagnosis")
    ungraded |= {row for row, cell in diagnoses.items() if says_ungraded(cell)}.difference(cancers)
    remarks["Neither benign nor a graded cancer, so without a grade"] = sorted(ungraded)
    grades = {row: BENIGN for row, cell in diagnoses.items() if says_benign(cell)} | grades
    return {row: grade for row, grade in grades.items() if row not in ungraded}


def rows_without_tumour(table: Table) -> dict[int, str]:
    """Each row's number, and the name of the column that says so."""
    return {
        row: name
        for at, name in enumerate(table.header)
        if (amount := re.fullmatch(_TUMOUR, words_of(name))) or "diagnosis" in meanings(name)
        for row, cells in table.rows.items()
        if says_benign(cells[at]) or (amount and _NO.fullmatch(cells[at]))
    }


def _code(cell: str) -> str:
    return re.sub(r"[.,]0+$", "", cell.strip()).casefold()


def _decoded(table: Table, codes: dict[str, str]) -> Table:
    def decode(cell: str) -> str:
        parts = "+".join(codes.get(_code(part), part) for part in cell.split("+"))
        return codes.get(_code(cell), parts).replace("benign+benign", "benign")

    roles = table.places.keys() & GRADE_ROLES
    coded = {table.places[role] for role in roles - {"isup"} or roles}  # Beside coded patterns, group 1 is still 1.
    rows = {row: [decode(c) if at in coded else c for at, c in enumerate(cells)] for row, cells in table.rows.items()}
    return replace(table, rows=rows)


def _stated(table: Table) -> Stated:
    scores, secondaries, patterns = table.read("gleason", parse_gleason), table.read("secondary", parse_pattern), {}
    for row, primary in table.read("primary", parse_pattern).items():
        implied = 0 if primary == 0 else 7 - primary if scores.get(row) == BARE_SEVEN and primary in (3, 4) else None
        if (secondary := secondaries.get(row, implied)) is not None:
            try:
                patterns[row] = from_patterns(primary, secondary)
            except ValueError as error:
                raise InputError(f"row {row}: {primary}+{secondary} {error}.") from error
    by_role = {"primary": patterns, "gleason": scores, "isup": table.read("isup", parse_isup)}
    return {row: {role: grades[row] for role, grades in by_role.items() if row in grades} for row in table.rows}


def _drop_grades_of_cases(stated: Stated, table: Table, remarks: Remarks) -> None:
    """Of two grade columns, one may repeat a man's grade on all his slides while the other tells them apart."""
    patients, men = table.cells("patient"), defaultdict(list)
    for row in stated:
        men[patients.get(row, row)].append(row)
    for role in ("isup", "gleason", "primary"):
        constant = all(len({stated[row].get(role) for row in man}) == 1 for man in men.values())
        for man in men.values():
            own = {row: stated[row][role] for row in man if stated[row].get(role, BENIGN) != BENIGN}
            others = {row: tuple(grade for other, grade in stated[row].items() if other != role) for row in own}
            repeated = {grade for row, grade in own.items() if others[row]}
            overruled = constant and len(set(others.values())) > 1
            for row, grade in own.items():
                differs = not all(reconcile(grade, other) for other in others[row])
                if (grade in repeated and not others[row]) or (overruled and differs):
                    remarks[f"{table.name(role)!r} repeats the patient's grade, and is not used"].append(row)
                    del stated[row][role]


def _agreed(stated: Stated, table: Table, remarks: Remarks) -> dict[int, Grade]:
    """Patterns come before the score, and the score before the grade group."""
    grades: dict[int, Grade] = {}
    compared = sum(len(by_role) > 1 for by_role in stated.values())
    for row, by_role in stated.items():
        for role, grade in by_role.items():
            if agreed := reconcile(grades.get(row, grade), grade):
                grades[row] = agreed
                continue
            (rows := remarks[_CONTRADICTIONS[role]]).append(row)
            if grade == BENIGN or len(rows) > max(1, compared / 5):
                raise InputError(
                    f"{table.name(role)!r} contradicts the other grade columns in {name_rows(rows)}, so it may be of "
                    f"another specimen. Use --set labels.{role}=NAME to take it alone, or labels.{role}=none."
                )
        if compared and by_role.keys() == {"isup"} and grades[row] != BENIGN:
            remarks[f"Graded by {table.name('isup')!r} alone; see that it is the slide's own"].append(row)
    return grades


def _check_patterns(stated: Stated) -> None:
    """Patterns 1 and 2 have hardly been given since 2005, but many data sets number patterns 3 to 5 from 1."""
    patterns = {row: own for row, of in stated.items() if (own := [p for g in of.values() for p in g.patterns or ()])}
    low = [row for row, own in patterns.items() if min(own) < 3]
    if len(low) > max(1, len(patterns) / 20) or (low and max(map(max, patterns.values())) <= 3):
        raise InputError(
            f"patterns 1 or 2 in {name_rows(low)} look like class codes, not Gleason patterns. Say what they mean, as "
            "in --set 'labels.codes={0: benign, 1: 3, 2: 4, 3: 5}', or '{1: 1, 2: 2}' if they are patterns."
        )
