"""Read label tables and match their rows to slides."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from raygleason.cohort.barcodes import is_normal, parse_barcode
from raygleason.cohort.grade import count_grades
from raygleason.config.schema import LabelColumns
from raygleason.labels.cells import as_text
from raygleason.labels.columns import NO_COLUMN, find_columns, header_fit, listed, named_columns, places_of
from raygleason.labels.ids import loosely, without_extension, without_folder
from raygleason.labels.joining import Source, join
from raygleason.labels.label import Label, merge, name_rows
from raygleason.labels.names import GRADE_ROLES
from raygleason.labels.notation import BARE_SEVEN
from raygleason.labels.rows import read_rows
from raygleason.labels.tables import Table, read_table
from raygleason.labels.unused import review_unused
from raygleason.messages.console import some
from raygleason.messages.errors import InputError

MAX_TABLE_BYTES = 64 * 2**20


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
    files: Sequence[tuple[str, bytes]], named: LabelColumns, slide_ids: Sequence[str], *, sevens_must_split: bool
) -> Labels:
    """`files` has the name and the content of each table."""
    tables, sources, notes = [], [], []
    for name, content in files:
        with _about(name):
            tables.append(read_table(content, named.sheet, partial(header_fit, named=named)))
    names = " and ".join(name for name, _ in files)
    with _about(names):
        _check_named(tables, named)
    found = []
    for (name, _), table in zip(files, tables, strict=True):
        with _about(name):
            found.append(find_columns(table, named))
    with _about(names):
        doubts = review_unused(found, named)
    for (name, _), columns in zip(files, found, strict=True):
        with _about(name):
            by_id, remarks = read_rows(columns, named, name if len(files) > 1 else "")
        sources.append(Source(name, columns, by_id))
        used = ", ".join(f"{role} = {columns.name(role)!r}" for role in columns.places)
        notes += [f"{name}: " * (len(files) > 1) + note for note in (f"Columns used: {used}.", *remarks)]

    with _about(names):
        by_id = join(sources)
        graded = {key: label for key, label in by_id.items() if label.grade}
        has_patients = any(label.patient for label in by_id.values())
        if has_patients:
            _check_patients(graded.values())
        notes += doubts + _patients_at_two_sites(by_id.values())
        if sevens_must_split:
            _check_sevens(graded.values())
        by_slide, matched = _match(by_id, slide_ids)

    without_slide = [key for key in graded if key not in matched]
    ungraded = [label.place for key, label in by_id.items() if not label.grade and not _is_normal(key)]
    if ungraded and any(columns.places.keys() & GRADE_ROLES for columns in found):
        notes.append(f"No grade: {name_rows(ungraded)}.")
    notes += _near_misses([slide for slide in slide_ids if slide not in by_slide], without_slide)
    notes += _look_alike_patients(by_id.values())

    grades = [(label.patient or key, label.grade) for key, label in graded.items() if label.grade]
    return Labels(by_slide, without_slide, count_grades(set(grades)), count_grades(grades), has_patients, notes)


@contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def _check_named(tables: list[Table], named: LabelColumns) -> None:
    header = [name for table in tables for name in table.header]
    for role, name in named_columns(named).items():
        if name != NO_COLUMN and not places_of(name, header):
            raise InputError(f"no column is called {name!r}. Set labels.{role} to one of: {listed(header)}.")


def _check_patients(graded: Iterable[Label]) -> None:
    if blank := [label.place for label in graded if not label.patient]:
        raise InputError(
            f"no patient is given in {name_rows(blank)}, so one man's slides could fall in different folds. "
            "Write the patient in every row; cells that were merged keep only the first when saved as CSV."
        )


def _patients_at_two_sites(labels: Iterable[Label]) -> list[str]:
    """A few are men who were referred. Where there are many, each site has numbered its own."""
    pairs = dict.fromkeys((label.patient, label.site) for label in labels if label.patient and label.site)
    shared = [patient for patient, sites in Counter(patient for patient, _ in pairs).items() if sites > 1]
    if not shared:
        return []
    cause = (
        f"the same patient id is at more than one site: {some(map(repr, shared))}. If each site numbers its own "
        "patients, use --set labels.ids_per_site=true; if the site is no hospital, --set labels.site=none."
    )
    if 2 * len(shared) >= Counter(site for _, site in pairs).most_common(2)[1][1]:
        raise InputError(cause)
    return [f"Each counts as one man where {cause}"]


def _check_sevens(graded: Iterable[Label]) -> None:
    if bare := [label.place for label in graded if label.grade == BARE_SEVEN]:
        raise InputError(
            f"the score in {name_rows(bare)} is a bare 7, which does not tell 3+4 from 4+3 (a spreadsheet also makes "
            "7 of =3+4). Write the patterns, or name their columns with --set labels.primary=NAME and labels.secondary."
        )


def _match(by_id: dict[str, Label], slide_ids: Sequence[str]) -> tuple[dict[str, Label], set[str]]:
    """The label of each slide that has one, and the ids in the table that were used."""
    by_name: dict[str, list[str]] = {}
    by_barcode: dict[str, list[str]] = {}
    for key, label in by_id.items():
        by_name.setdefault(without_folder(key), []).append(key)
        if barcode := parse_barcode(without_folder(key)) or parse_barcode(label.patient or ""):
            by_barcode.setdefault(barcode.lineage[0], []).append(key)

    by_slide, matched = {}, set()
    for slide in slide_ids:
        barcode = parse_barcode(slide)
        keys = by_name.get(as_text(slide)) or by_name.get(without_extension(as_text(slide)))
        keys = keys or by_name.get(as_text(slide).removesuffix(".ome"))
        if barcode and not keys:
            keys = next((by_barcode[part] for part in barcode.lineage if part in by_barcode), None)
        if not keys:
            continue
        label = merge(slide, [by_id[key] for key in keys])
        if barcode and barcode.normal and not all(map(_is_normal, keys)):
            label = replace(label, grade=None)  # The patient's grade is that of his tumour.
        else:
            matched.update(keys)
        by_slide[slide] = label
    return by_slide, matched


def _is_normal(key: str) -> bool:
    return is_normal(without_folder(key))


def _near_misses(slides: list[str], keys: list[str]) -> list[str]:
    loose = {loosely(without_folder(key)): key for key in keys} if slides else {}
    pairs = [f"{slide!r} and {key!r}" for slide in slides if (key := loose.get(loosely(as_text(slide))))]
    if not pairs:
        return []
    return [
        f"These slides and rows differ only in case, leading zeros or spaces, and are not matched: {some(pairs)}. "
        "Write each id as in its file name, in a column formatted as text."
    ]


def _look_alike_patients(labels: Iterable[Label]) -> list[str]:
    spellings: dict[str, list[str]] = {}
    for patient in sorted({label.patient for label in labels if label.patient}):
        spellings.setdefault(loosely(patient), []).append(patient)
    alike = [" and ".join(map(repr, names)) for names in spellings.values() if len(names) > 1]
    return [f"These count as different patients: {some(alike)}. Spell one man's id one way."] if alike else []
