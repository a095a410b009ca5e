"""What each row of a label table says."""

import re
import unicodedata
from collections import defaultdict

from raygleason.cohort.barcodes import parse_barcode
from raygleason.config.schema import BELIEVABLE_MPP, LabelColumns
from raygleason.labels.endpoint import read_values
from raygleason.labels.grades import Remarks, read_grades
from raygleason.labels.ids import without_extension, without_folder
from raygleason.labels.label import Label, merge, name_rows
from raygleason.labels.notation import BENIGN, parse_split
from raygleason.labels.table import Table
from raygleason.messages.errors import InputError

_MPP = re.compile(r"(\d*[.,]?\d+(?:e[-+]?\d+)?)\s*(?:[µμu]m(?:/px|/pixel)?|mpp)?", re.IGNORECASE)
_ROUNDED_NUMBER = re.compile(r"\d([.,]\d+)?E\+\d\d")
_DITTO = re.compile(r"[\"'”〃^]+|ditto|idem|same|(same )?as above", re.IGNORECASE)


def read_rows(table: Table, named: LabelColumns, table_name: str) -> tuple[dict[str, Label], list[str]]:
    """One label for each id, less its extension, and notes on the rows that were not taken as they stand."""
    remarks: Remarks = defaultdict(list)
    grades, sites = read_grades(table, named, remarks), table.cells("site")
    slides, patients = table.read("slide", _parse_id), table.read("patient", _parse_id)
    mpps, folds = table.read("mpp", _parse_mpp), table.read("fold", _parse_fold)
    splits, values = table.read("split", parse_split), read_values(table, named.codes)
    validation = [row for row, cell in table.cells("split").items() if "val" in cell.casefold()]
    remarks["Validation rows count as training rows"] = validation

    by_id: dict[str, list[Label]] = defaultdict(list)
    ids = slides if "slide" in table.places else patients
    remarks["A grade without a slide id, left out"] = sorted(grades.keys() - ids.keys())
    remarks["A value without a slide id, left out"] = sorted(values.keys() - ids.keys())
    for row, key in ids.items():
        grade, value, patient, site = grades.get(row), values.get(row), patients.get(row), sites.get(row)
        if barcode := parse_barcode(without_folder(key)) or parse_barcode(patient or ""):
            patient, site = barcode.patient, barcode.site
            if barcode.normal and grade != BENIGN:
                grade = value = None  # Clinical tables repeat the tumour's grade on the patient's normal sample.
        elif named.ids_per_site and patient:
            if not site:
                raise InputError(f"row {row} has no site, which labels.ids_per_site needs. Add it.")
            patient = f"{site}/{patient}"
            key = slides.get(row, patient)
        label = Label(grade, patient, site, mpps.get(row), row, folds.get(row), splits.get(row), table_name, value)
        by_id[without_extension(key)].append(label)

    notes = ["Columns used: " + ", ".join(f"{role} = {table.name(role)!r}" for role in table.places) + "."]
    for remark, rows in remarks.items():
        if rows:
            notes.append(f"{remark}: {name_rows([f'{row} ({ids[row]})' if row in ids else str(row) for row in rows])}.")
    return {key: merge(key, labels) for key, labels in by_id.items()}, notes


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
