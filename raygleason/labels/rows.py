"""What each row of a label table says."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from raygleason.cohort.barcodes import parse_barcode
from raygleason.cohort.grade import Grade
from raygleason.config.schema import BELIEVABLE_MPP, LabelColumns
from raygleason.labels.cells import is_missing
from raygleason.labels.columns import Columns
from raygleason.labels.ids import without_extension, without_folder
from raygleason.labels.label import Label, merge, name_rows
from raygleason.labels.names import GRADE_ROLES, ID_ROLES, TUMOUR, meanings, words_of
from raygleason.labels.notation import (
    BARE_SEVEN,
    BENIGN,
    Ungraded,
    from_patterns,
    parse_gleason,
    parse_isup,
    parse_pattern,
    parse_split,
    reconcile,
    says_benign,
)
from raygleason.messages.errors import InputError

T = TypeVar("T")

_MPP = re.compile(r"(\d*[.,]?\d+(?:e[-+]?\d+)?)\s*(?:[µμu]m(?:/px|/pixel)?|mpp)?", re.IGNORECASE)
_ROUNDED_NUMBER = re.compile(r"\d([.,]\d+)?E\+\d\d")
_DITTO = re.compile(r"[\"'”〃^]+|ditto|idem|same|(same )?as above", re.IGNORECASE)
_NO = re.compile(r"0([.,]0+)? ?(%|mm)?|no?|false|absent", re.IGNORECASE)
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)
_CONTRADICTIONS = {
    "gleason": "The Gleason score contradicts the patterns, so the patterns are used",
    "isup": "The ISUP grade contradicts the Gleason score, so the score is used",
}


def read_rows(columns: Columns, named: LabelColumns, table_name: str) -> tuple[dict[str, Label], list[str]]:
    """One label for each id, less its extension, and notes on the rows that were not taken as they stand."""
    codes = {_code(code): meaning for code, meaning in named.codes.items()}
    rows = [_Row(number, cells, columns, codes).with_grades() for number, cells in _data_rows(columns)]
    _drop_grades_of_cases(rows, columns)
    if not (named.gleason or named.isup or named.primary):
        _check_tumour(rows, columns)
    compared = sum(len(row.grades) > 1 for row in rows)
    by_id: dict[str, list[Label]] = defaultdict(list)
    remarks: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        key, label = row.label_with_id(named.ids_per_site, table_name)
        if key:
            by_id[key].append(label)
        elif label.grade:
            row.remarks.append("A grade without a slide id, left out")
        for remark in row.remarks:
            remarks[remark].append(str(row.number))
        if compared and row.grades.keys() == {"isup"} and label.grade not in (None, BENIGN):
            remarks[f"Graded by {columns.name('isup')!r} alone; see that it is the slide's own"].append(str(row.number))
        if row.ungraded:
            remarks["Neither benign nor a graded cancer, so without a grade"].append(f"{row.number} ({key})")

    for role, remark in _CONTRADICTIONS.items():
        if len(remarks.get(remark, ())) > max(1, compared / 5):
            raise InputError(
                f"{columns.name(role)!r} contradicts the other grade columns in {name_rows(remarks[remark])}, so it "
                f"may be of another specimen. Use --set labels.{role}=NAME to take it alone, or labels.{role}=none."
            )
    if not codes.keys() & {"1", "2"}:
        _check_patterns(rows)
    notes = [f"{remark}: {name_rows(places)}." for remark, places in remarks.items()]
    return {key: merge(key, labels) for key, labels in by_id.items()}, notes


def rows_without_tumour(columns: Columns) -> dict[int, str]:
    """Each row's number, and the name of the column that says so."""
    return {
        number: name
        for place, name in enumerate(columns.table.header)
        if "diagnosis" in meanings(name) or re.fullmatch(TUMOUR, words_of(name))
        for number, cells in columns.table.rows.items()
        if _says_no_tumour(cells[place], name)
    }


def _data_rows(columns: Columns) -> Iterator[tuple[int, list[str]]]:
    for number, cells in columns.table.rows.items():
        further_header = all(
            cells[place].casefold() == columns.name(role).casefold()
            or cells[place].startswith("CDE_ID:")  # The line of field codes in TCGA's tables.
            or role in meanings(cells[place])
            for role, place in columns.places.items()
            if role in ID_ROLES | GRADE_ROLES
        )
        if not further_header and not _SUMMARY.fullmatch(next(filter(None, cells))):
            yield number, cells


def _drop_grades_of_cases(rows: list["_Row"], columns: Columns) -> None:
    """Of two grade columns, one may repeat a man's grade on all his slides while the other tells them apart."""
    if not columns.places.keys() >= ID_ROLES:
        return
    men = defaultdict(list)
    for row in rows:
        men[row.read("patient", str) or row.number].append(row)
    for role in ("isup", "gleason", "primary"):
        constant = all(len({row.grades.get(role) for row in man}) == 1 for man in men.values())
        for man in men.values():
            own = [
                (row, row.grades[role], [grade for other, grade in row.grades.items() if other != role])
                for row in man
                if row.grades.get(role, BENIGN) != BENIGN
            ]
            repeated = {grade for _, grade, others in own if others}
            varies = len({tuple(others) for *_, others in own}) > 1
            for row, grade, others in own:
                differs = not all(reconcile(grade, other) for other in others)
                if (grade in repeated and not others) or (constant and varies and differs):
                    row.remarks.append(f"{columns.name(role)!r} repeats the patient's grade, and is not used")
                    del row.grades[role]


def _check_tumour(rows: list["_Row"], columns: Columns) -> None:
    """A cancer's grade on a slide without tumour is that of the case."""
    clear = rows_without_tumour(columns)
    if graded := [row.number for row in rows if row.number in clear and set(row.grades.values()) - {BENIGN}]:
        raise InputError(
            f"{clear[graded[0]]!r} shows no tumour in {name_rows(graded)}, so the grade there may be the case's. "
            "Give each slide its own, or to use it anyway, name its column, as in --set labels.gleason=NAME."
        )


def _says_no_tumour(cell: str, name: str) -> bool:
    with suppress(Ungraded):
        return says_benign(cell) or (not meanings(name) and bool(_NO.fullmatch(cell)))
    return False


def _check_patterns(rows: list["_Row"]) -> None:
    """Patterns 1 and 2 have hardly been given since 2005, but many data sets number patterns 3 to 5 from 1."""
    patterns = {row.number: grade.patterns for row in rows for grade in row.grades.values() if grade.patterns}
    low = sorted({row.number for row in rows for grade in row.grades.values() if min(grade.patterns or [3]) < 3})
    if len(low) > max(1, len(patterns) / 20) or (low and max(map(max, patterns.values())) <= 3):
        raise InputError(
            f"patterns 1 or 2 in {name_rows(low)} look like class codes, not Gleason patterns. Say what they mean, as "
            "in --set 'labels.codes={0: benign, 1: 3, 2: 4, 3: 5}', or '{1: 1, 2: 2}' if they are patterns."
        )


@dataclass
class _Row:
    number: int
    cells: list[str]
    columns: Columns
    codes: dict[str, str]
    grades: dict[str, Grade] = field(default_factory=dict)
    """By role, the most exact first. That of the two patterns is under `primary`."""
    ungraded: bool = False
    remarks: list[str] = field(default_factory=list)

    def with_grades(self) -> "_Row":
        try:
            score, group = self.read("gleason", parse_gleason), self.read("isup", parse_isup)
            stated = {"primary": self.patterns(score), "gleason": score, "isup": group}
            self.grades = {role: grade for role, grade in stated.items() if grade}
        except Ungraded:
            self.ungraded = True
        return self

    def label_with_id(self, ids_per_site: bool, table_name: str) -> tuple[str | None, Label]:
        key, patient = self.read("slide", _parse_id), self.read("patient", _parse_id)
        site, grade = self.read("site", str), self.grade()
        if barcode := parse_barcode(without_folder(key or "")) or parse_barcode(patient or ""):
            key = key if "slide" in self.columns.places else patient
            patient, site = barcode.patient, barcode.site
            if barcode.normal and grade != BENIGN:
                grade = None  # Clinical tables repeat the tumour's grade on the patient's normal sample.
        else:
            if ids_per_site and patient:
                if not site:
                    raise InputError(f"row {self.number} has no site, which labels.ids_per_site needs. Add it.")
                patient = f"{site}/{patient}"
            key = key if "slide" in self.columns.places else patient
        split = self.read("split", parse_split)
        if split == "validation":
            split = "train"
            self.remarks.append("Validation rows count as training rows")
        mpp, fold = self.read("mpp", _parse_mpp), self.read("fold", _parse_fold)
        return key and without_extension(key), Label(grade, patient, site, mpp, self.number, fold, split, table_name)

    def grade(self) -> Grade | None:
        """Patterns come before the score, and the score before the grade group."""
        grade = None
        for role, other in self.grades.items():
            if agreed := reconcile(grade or other, other):
                grade = agreed
            elif other == BENIGN:
                raise InputError(
                    f"row {self.number} is graded {grade}, but {self.columns.name(role)!r} calls it benign. "
                    f"Correct it, or use --set labels.{role}=NAME to take that column alone, or labels.{role}=none."
                )
            else:
                self.remarks.append(_CONTRADICTIONS[role])
        if self.ungraded or grade not in (None, BENIGN):
            return grade
        try:
            return BENIGN if self.read("diagnosis", says_benign) else grade
        except Ungraded:
            self.ungraded = True
            return None

    def patterns(self, score: Grade | None) -> Grade | None:
        primary, secondary = self.read("primary", parse_pattern), self.read("secondary", parse_pattern)
        if score == BARE_SEVEN and secondary is None and primary in (3, 4):
            secondary = 7 - primary
        if primary == 0 and secondary is None:
            return BENIGN
        if primary is None or secondary is None:
            return None
        try:
            return from_patterns(primary, secondary)
        except ValueError as error:
            raise InputError(f"row {self.number}: {primary}+{secondary} {error}.") from error

    def read(self, role: str, parse: Callable[[str], T]) -> T | None:
        if role not in self.columns.places:
            return None
        cell = text = self.cells[self.columns.places[role]]
        # Beside coded patterns, a grade group of 1 is still 1.
        coded = len(self.columns.places.keys() & GRADE_ROLES) == 1 if role == "isup" else role in GRADE_ROLES
        if self.codes and coded:
            parts = [self.codes.get(_code(part), part) for part in cell.split("+")]
            text = self.codes.get(_code(cell), "+".join(parts)).replace("benign+benign", "benign")
        try:
            return None if is_missing(text) else parse(text)
        except Ungraded:
            raise
        except ValueError as error:
            raise InputError(
                f"row {self.number}, column {self.columns.name(role)!r}: {cell[:80]!r} {error}."
            ) from error


def _code(cell: str) -> str:
    return re.sub(r"[.,]0+$", "", cell.strip()).casefold()


def _parse_id(cell: str) -> str:
    if _ROUNDED_NUMBER.fullmatch(cell):
        raise ValueError("is an id that a spreadsheet rounded. Format the column as text and enter the ids again")
    if _DITTO.fullmatch(cell):
        raise ValueError("is no id. Write the id in every row")
    return cell


def _parse_fold(cell: str) -> str:
    if cell.casefold().startswith(("test", "hold")) and not cell[-1].isdigit():
        raise ValueError("is no fold, and would be trained on. Mark test slides in a column of their own, called split")
    return re.sub(r"[.,]0+$", "", cell)


def _parse_mpp(cell: str) -> float:
    low, high = BELIEVABLE_MPP
    found = _MPP.fullmatch(unicodedata.normalize("NFKC", cell))
    if found and low <= (mpp := float(found[1].replace(",", "."))) <= high:
        return mpp
    raise ValueError(f"is not a scale from {low:g} to {high:g} µm/px. Correct or empty the cell")
