"""Columns that were not used, and that look as if they might have been meant."""

from raygleason.config.schema import LabelColumns
from raygleason.labels.columns import Columns, listed
from raygleason.labels.names import GRADE_ROLES, meanings
from raygleason.labels.values import looks_like_grades, looks_like_sites, looks_like_split, may_be_patients, surely_ids
from raygleason.messages.errors import InputError

NAME_THE_GRADE = "--set labels.gleason=NAME, labels.isup, or labels.primary and labels.secondary"


def review_unused(tables: list[Columns], named: LabelColumns) -> list[str]:
    """Notes on them, or a question where going on would lose the grades or the patients."""
    roles = {role for columns in tables for role in columns.places}
    notes = []
    grades = [each.table.header[at] for each in tables for at in each.unused(looks_like_grades)]
    if roles & GRADE_ROLES:
        if grades and not named.model_dump(include=set(GRADE_ROLES), exclude_none=True):
            notes.append(f"Not used, though they look like grades: {listed(grades)}. To use one, {NAME_THE_GRADE}.")
    elif grades and named.gleason is None:
        raise InputError(
            f"it is not clear that the slides' own grades are in {listed(grades)}. Say which with {NAME_THE_GRADE}; "
            "or --set labels.gleason=none."
        )
    else:
        header = listed(name for each in tables for name in each.table.header)
        advice = f"column of grades was recognised. If there is one, use {NAME_THE_GRADE} with one of: {header}."
        if len(roles) == 1:
            raise InputError(f"no {advice}")
        notes.append(f"No {advice}")

    if named.patient is None:
        notes += [note for columns in tables for note in _patients(columns, "patient" in roles)]
    if "site" not in roles and named.site is None:
        notes += [note for columns in tables if "patient" in columns.places for note in _sites(columns)]
    splits = [each.table.header[at] for each in tables for at in each.unused(looks_like_split)]
    if splits and named.fold is named.split is None:
        notes.append(f"Not used as folds or a split: {listed(splits)}. To use one, --set labels.fold or labels.split.")
    return notes


def _patients(columns: Columns, known: bool) -> list[str]:
    """A column of patients joins rows that the ids in use keep apart."""
    table, finest = columns.table, columns.places.get("patient", columns.places.get("slide", 0))
    joining = [at for at in columns.unused(may_be_patients) if table.spans(at, finest)]
    sure = [at for at in joining if surely_ids(table.header[at], table.filled(at))]
    if known:
        # A man may have several cases, but a column that parts one case's slides is no patient.
        named = [at for at in joining if at in sure or "patient" in meanings(table.header[at])]
        by_case = "patient" not in columns.places or meanings(columns.name("patient"))["patient"] > 0
        joining = [at for at in named if not table.spans(finest, at) and (by_case or meanings(table.header[at]))]
    elif sure:
        raise InputError(
            f"no patient column was recognised, but ids repeat between slides in "
            f"{listed(table.header[at] for at in sure)}. So that one man's slides stay in one fold, "
            "use --set labels.patient=NAME; or, if none is the patient, --set labels.patient=none."
        )
    advice = "If one is the patient, use --set labels.patient=NAME, so that one man's slides stay in one fold."
    return [f"Not used, though their values repeat: {listed(table.header[at] for at in joining)}. {advice}"] * bool(
        joining
    )


def _sites(columns: Columns) -> list[str]:
    return [
        f"One patient id goes with several values of {columns.table.header[at]!r}. If those are sites that each number "
        "their own patients, use --set labels.site=NAME and labels.ids_per_site=true."
        for at in columns.unused(looks_like_sites)
        if columns.table.spans(columns.places["patient"], at)
    ]
