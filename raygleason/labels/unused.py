"""Columns that were not used, and that look as if they might have been meant."""

import re

from raygleason.cohort.barcodes import parse_barcode
from raygleason.config.schema import LabelColumns
from raygleason.labels.names import GRADE_ROLES, ID_WORD, meanings, words_of
from raygleason.labels.notation import DATE, parse_gleason, parse_isup, parse_split
from raygleason.labels.table import Table, listed
from raygleason.labels.values import ANATOMY, STAGE_OR_MEASURE, are_flags, bears_out, mostly, mostly_read
from raygleason.messages.errors import InputError

_NAME_THE_GRADE = "--set labels.gleason=NAME, labels.isup, or labels.primary and labels.secondary"
_GRADE_WORD = r"gleason|isup|\b(gs|gp|ggg?|grade|pattern|primary|secondary)\b"
_SITE_WORD = r"site|cent(er|re)|hospital|[ck]lini[ck]\b|institut|zentrum|source|origin|cohort|dataset|country|\blab$"
_NO_PATIENT = (
    r"\b(age|year|date|psa|mm|cm|ml|percent|length|size|volume|cores?|block|level|section|slides?|scanner|batch|stain"
    r"|reader|pathologist|fold|split|stage|side|icd|snomed|pi ?rads|gleason|isup|grade|score)\b"
)


def review_unused(tables: list[Table], named: LabelColumns) -> list[str]:
    """Notes on them, or a question where going on would lose the grades or the patients."""
    roles = {role for table in tables for role in table.places}
    grades, sites, splits = (
        listed(table.header[at] for table in tables for at in table.unused(like))
        for like in (looks_like_grades, _looks_like_sites, _looks_like_splits)
    )
    notes = []
    if not roles & {*GRADE_ROLES, "endpoint"}:
        if grades and named.gleason is None:
            raise InputError(
                f"it is not clear that the slides' own grades are in {grades}. Say which with {_NAME_THE_GRADE}; "
                "or --set labels.gleason=none."
            )
        header = listed(name for table in tables for name in table.header)
        advice = f"column of grades was recognised. If there is one, use {_NAME_THE_GRADE} with one of: {header}."
        if len(roles) == 1:
            raise InputError(f"no {advice}")
        notes.append(f"No {advice}")
    elif grades and not any(getattr(named, role) for role in GRADE_ROLES):
        notes.append(f"Not used, though they look like grades: {grades}. To use one, {_NAME_THE_GRADE}.")
    barcodes = (parse_barcode(cell) for table in tables for cell in table.cells("patient").values())
    if sites and "site" not in roles and named.site is None and not any(barcodes):
        notes.append(
            f"Not used as the hospital: {sites}. To use one, --set labels.site=NAME, and labels.ids_per_site=true if "
            "each numbers its own patients."
        )
    if splits and named.fold is named.split is None:
        notes.append(f"Not used as folds or a split: {splits}. To use one, --set labels.fold or labels.split.")
    if named.patient is None and (men := listed(name for table in tables for name in _patients(table, roles))):
        notes.append(
            f"Not used, though their values repeat: {men}. If one is the patient, use --set labels.patient=NAME, "
            "so that one man's slides stay in one fold."
        )
    return notes


def _patients(table: Table, roles: set[str]) -> list[str]:
    """A column of patients joins rows that the ids in use keep apart, and parts none."""
    finest = table.places["patient" if "patient" in table.places else "slide"]
    joining = {
        table.header[at]: table.filled(at)
        for at in table.unused(_may_be_patients)
        if table.spans(at, finest) and not table.spans(finest, at)
    }
    sure = [name for name, cells in joining.items() if _surely_ids(name, cells)]
    if "patient" in roles:
        by_case = meanings(table.header[finest]).get("patient") != 0  # A man may have several cases.
        return [name for name in joining if "patient" in meanings(name) or (by_case and name in sure)]
    if sure:
        raise InputError(
            f"no patient column was recognised, but ids repeat between slides in {listed(sure)}. So that one man's "
            "slides stay in one fold, use --set labels.patient=NAME; or, if none is the patient, labels.patient=none."
        )
    return list(joining)


def looks_like_grades(name: str, cells: list[str]) -> bool:
    if re.search(r"\b(mm|percent|length|tertiary)\b", words_of(name)) or are_flags(cells):
        return False
    if re.search(_GRADE_WORD, words_of(name)):
        return mostly_read(parse_gleason, cells) or mostly_read(parse_isup, cells)
    return any(re.search(r"\b[3-5] ?\+ ?[3-5]\b", cell) for cell in cells) and mostly_read(parse_gleason, cells)


def _looks_like_splits(name: str, cells: list[str]) -> bool:
    return bool(re.search(r"\b(fold|split)\b", words_of(name))) or mostly_read(parse_split, cells)


def _looks_like_sites(name: str, cells: list[str]) -> bool:
    few = 1 < len(set(cells)) <= max(2, len(cells) / 4)
    return few and bool(re.search(_SITE_WORD, words_of(name))) and bears_out("site", "site", cells)


def _may_be_patients(name: str, cells: list[str]) -> bool:
    """No man has a hundred slides, and no id is a measurement, a date or a stage."""
    few = len(set(cells)) < max(2, len(cells) / 100)
    unlike = re.search(_NO_PATIENT, words_of(name)) or mostly(f"{DATE}|{STAGE_OR_MEASURE}|{ANATOMY}", cells)
    return not (few or unlike or are_flags(cells) or looks_like_grades(name, cells) or _looks_like_splits(name, cells))


def _surely_ids(name: str, cells: list[str]) -> bool:
    named = re.search(rf"\b{ID_WORD}$|patient", words_of(name))
    return mostly(r".*\d.*" if named else r".*([a-z].?\d{3}|\d{6}).*", cells)
