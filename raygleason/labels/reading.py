"""Read label tables and match their rows to slides."""

import difflib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from raygleason.cohort.barcodes import is_normal
from raygleason.cohort.grade import count_grades
from raygleason.config.schema import LabelColumns
from raygleason.labels.cells import Grid
from raygleason.labels.columns import NO_COLUMN, find_columns, header_fit, named_columns
from raygleason.labels.formats import read_table
from raygleason.labels.ids import loosely, match, near_misses, without_folder
from raygleason.labels.joining import Source, join
from raygleason.labels.label import Label, name_rows
from raygleason.labels.names import GRADE_ROLES
from raygleason.labels.notation import BARE_SEVEN
from raygleason.labels.rows import read_rows
from raygleason.labels.table import listed, places_of
from raygleason.labels.unused import review_unused
from raygleason.messages.console import some
from raygleason.messages.errors import InputError


@dataclass(frozen=True)
class Labels:
    by_slide: dict[str, Label]
    """For the given slides that have a row, with a grade or without."""
    without_slide: list[str]
    """The ids of graded rows that no given slide matched."""
    patients_per_grade: dict[str, int]
    """Over the whole table. A patient counts once under each of his grades; without patients, each slide does."""
    slides_per_grade: dict[str, int]
    """Over the whole table. Each id counts once, whether it names a slide, a sample or a patient."""
    has_patients: bool
    notes: list[str]


def read_labels(
    files: Sequence[tuple[str, bytes | Grid]],
    named: LabelColumns,
    slide_ids: Sequence[str],
    *,
    sevens_must_split: bool,
    endpoint: str | None = None,
) -> Labels:
    """`files` has the name and the content of each table. An `endpoint` column is read in place of the grades."""
    if endpoint:
        named = named.model_copy(update=dict.fromkeys(GRADE_ROLES, NO_COLUMN))
    tables, sources, notes = [], [], []
    for name, content in files:
        with _about(name):
            table = read_table(content, named.sheet, partial(header_fit, named=named, endpoint=endpoint))
            tables.append(replace(table, places=find_columns(table, named, endpoint)))
    names = " and ".join(name for name, _ in files)
    header = [name for table in tables for name in table.header]
    for role, name in named_columns(named).items():
        if name != NO_COLUMN and not places_of(name, header):
            raise InputError(f"{names}: no column is called {name!r}. Set labels.{role} to one of: {listed(header)}.")
    if endpoint and not places_of(endpoint, header):
        nearest = listed(difflib.get_close_matches(endpoint, header, 5, 0))
        absent = f"{names}: no column is called {endpoint!r}. Give --task column: a name such as {nearest}."
        if not named.classes:  # a saved model brings its own, and its new slides need no label
            raise InputError(absent)
        notes.append(absent)
    with _about(names):
        doubts = review_unused(tables, named)
    for (name, _), table in zip(files, tables, strict=True):
        with _about(name):
            by_id, remarks = read_rows(table, named, name if len(files) > 1 else "")
        sources.append(Source(name, table, by_id))
        notes += [f"{name}: " * (len(files) > 1) + note for note in remarks]

    with _about(names):
        by_id = join(sources)
        graded = {key: label for key, label in by_id.items() if label.truth}
        notes += doubts + _review_patients(list(by_id.values()))
        if sevens_must_split and (bare := [label.place for label in graded.values() if label.grade == BARE_SEVEN]):
            raise InputError(
                f"the score in {name_rows(bare)} is a bare 7, which does not tell 3+4 from 4+3 (a spreadsheet also "
                "makes 7 of =3+4). Write the patterns, or name their columns with --set labels.primary=NAME and "
                "labels.secondary."
            )
        by_slide, matched = match(by_id, slide_ids)

    without_slide = [key for key in graded if key not in matched]
    ungraded = [label.place for key, label in by_id.items() if not label.truth and not is_normal(without_folder(key))]
    if ungraded and (endpoint or any(table.places.keys() & GRADE_ROLES for table in tables)):
        notes.append(f"No {'value' if endpoint else 'grade'}: {name_rows(ungraded)}.")
    notes += near_misses([slide for slide in slide_ids if slide not in by_slide], without_slide)

    has_patients = any(label.patient for label in by_id.values())
    grades = [(label.patient or key, label.truth) for key, label in graded.items() if label.truth]
    return Labels(by_slide, without_slide, count_grades(set(grades)), count_grades(grades), has_patients, notes)


@contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def _review_patients(labels: list[Label]) -> list[str]:
    """Notes, or a refusal, where one id may be two men or one man two ids."""
    spellings: dict[str, list[str]] = {}
    for patient in sorted({label.patient for label in labels if label.patient}):
        spellings.setdefault(loosely(patient), []).append(patient)
    if spellings and (blank := [label.place for label in labels if label.truth and not label.patient]):
        raise InputError(
            f"no patient is given in {name_rows(blank)}, so one man's slides could fall in different folds. "
            "Write the patient in every row; cells that were merged keep only the first when saved as CSV."
        )
    notes = []
    if alike := [" and ".join(map(repr, names)) for names in spellings.values() if len(names) > 1]:
        notes.append(f"These count as different patients: {some(alike)}. Spell one man's id one way.")
    pairs = dict.fromkeys((label.patient, label.site) for label in labels if label.patient and label.site)
    if shared := [patient for patient, sites in Counter(patient for patient, _ in pairs).items() if sites > 1]:
        cause = (
            f"the same patient id is at more than one site: {some(map(repr, shared))}. If each site numbers its own "
            "patients, use --set labels.ids_per_site=true; if the site is no hospital, --set labels.site=none."
        )
        # A few are men who were referred. Where there are many, each site has numbered its own.
        if 2 * len(shared) >= Counter(site for _, site in pairs).most_common(2)[1][1]:
            raise InputError(cause)
        notes.append(f"Each counts as one man where {cause}")
    return notes
