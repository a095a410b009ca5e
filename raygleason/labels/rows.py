"""What each row of a label table says."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from raygleason.cohort.barcodes import parse_barcode
from raygleason.cohort.grade import Grade
from raygleason.config.schema import BELIEVABLE_MPP
from raygleason.labels.cells import is_missing
from raygleason.labels.columns import GRADE_ROLES, ID_ROLES, meaning
from raygleason.labels.ids import without_extension, without_folder
from raygleason.labels.notation import (
    BARE_SEVEN,
    BENIGN,
    from_patterns,
    parse_gleason,
    parse_isup,
    parse_pattern,
    reconcile,
)
from raygleason.labels.tables import Table
from raygleason.messages.console import some
from raygleason.messages.errors import InputError

T = TypeVar("T")

_MPP = re.compile(r"(\d*[.,]?\d+(?:e[-+]?\d+)?)\s*(?:[µμu]m(?:/px|/pixel)?|mpp)?", re.IGNORECASE)
_ROUNDED_NUMBER = re.compile(r"\d([.,]\d+)?E\+\d\d")
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)


@dataclass(frozen=True)
class Label:
    grade: Grade | None
    patient: str | None
    site: str | None
    mpp: float | None
    row: int
    """As a spreadsheet numbers it."""


def read_rows(table: Table, columns: dict[str, int]) -> tuple[dict[str, Label], list[str]]:
    """One label for each id, less its extension, and notes on the rows that were not taken as they stand."""
    by_id: dict[str, list[Label]] = {}
    remarks: dict[str, list[int]] = {}
    for row in _data_rows(table, columns):
        key, label = row.label_with_id()
        if key:
            by_id.setdefault(key, []).append(label)
        elif label.grade:
            row.remarks.append("A grade without a slide id, left out")
        for remark in row.remarks:
            remarks.setdefault(remark, []).append(row.number)
    notes = [f"{remark}: {name_rows(rows)}." for remark, rows in remarks.items()]
    return {key: merge(key, labels) for key, labels in by_id.items()}, notes


def merge(key: str, labels: list[Label]) -> Label:
    """Rows about one slide or patient may repeat and complete each other, but not differ."""
    if len(labels) == 1:
        return labels[0]
    merged = next((label for label in labels if label.grade), labels[0])
    for field in ("grade", "patient", "site", "mpp"):
        source = None
        for label in labels:
            if (value := getattr(label, field)) is None:
                continue
            known = getattr(source or label, field)
            agreed = reconcile(known, value) if field == "grade" else known if known == value else None
            if source and agreed is None:
                raise InputError(
                    f"rows {source.row} and {label.row} give {key!r} two values of its {field}, {known} and {value}. "
                    "Correct or delete one, or if they are of different slides, use --set labels.slide=NAME."
                )
            if source is None or agreed != known:
                source = label
        if source:
            merged = replace(merged, **{field: getattr(source, field)})
    return merged


def name_rows(numbers: list[int]) -> str:
    return f"row{'s' * (len(numbers) > 1)} {some(map(str, numbers))}"


def _data_rows(table: Table, columns: dict[str, int]) -> Iterator["_Row"]:
    for number, cells in table.rows.items():
        further_header = all(
            cells[place].casefold() == table.header[place].casefold()
            or cells[place].startswith("CDE_ID:")  # The line of field codes in TCGA's tables.
            or (meaning(cells[place]) or [None])[0] == role
            for role, place in columns.items()
            if role in ID_ROLES | GRADE_ROLES
        )
        if not further_header and not _SUMMARY.fullmatch(next(filter(None, cells))):
            yield _Row(number, cells, table.header, columns, [])


@dataclass
class _Row:
    number: int
    cells: list[str]
    header: list[str]
    columns: dict[str, int]
    remarks: list[str]

    def label_with_id(self) -> tuple[str | None, Label]:
        key, patient = self.read("slide", _parse_id), self.read("patient", _parse_id)
        site, grade = self.read("site", str), self.grade()
        if "slide" not in self.columns:
            key = patient
        barcode = parse_barcode(without_folder(key or "")) or parse_barcode(patient or "")
        if barcode:
            patient, site = barcode.patient, barcode.site
            if barcode.normal and grade != BENIGN:
                grade = None  # Clinical tables repeat the tumour's grade on the patient's normal sample.
        return key and without_extension(key), Label(grade, patient, site, self.read("mpp", _parse_mpp), self.number)

    def grade(self) -> Grade | None:
        """Patterns come before the score, and the score before the grade group."""
        score, group = self.read("gleason", parse_gleason), self.read("isup", parse_isup)
        grade = self.patterns(score)
        for other, remark in (
            (score, "The Gleason score contradicts the patterns, so the patterns are used"),
            (group, "The ISUP grade contradicts the Gleason score, so the score is used"),
        ):
            if grade and other and not reconcile(grade, other):
                self.remarks.append(remark)
            else:
                grade = reconcile(grade, other) if grade and other else grade or other
        return grade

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
        place = self.columns.get(role)
        if place is None or is_missing(self.cells[place]):
            return None
        try:
            return parse(self.cells[place])
        except ValueError as error:
            where = f"row {self.number}, column {self.header[place]!r}"
            raise InputError(f"{where}: {self.cells[place][:80]!r} {error}.") from error


def _parse_id(cell: str) -> str:
    if _ROUNDED_NUMBER.fullmatch(cell):
        raise ValueError("is an id that a spreadsheet rounded. Format the column as text and enter the ids again")
    return cell


def _parse_mpp(cell: str) -> float:
    low, high = BELIEVABLE_MPP
    found = _MPP.fullmatch(unicodedata.normalize("NFKC", cell))
    if found and low <= (mpp := float(found[1].replace(",", "."))) <= high:
        return mpp
    raise ValueError(f"is not a scale from {low:g} to {high:g} µm/px. Correct or empty the cell")
