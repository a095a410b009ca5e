"""Every slide that a command found, and what became of it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import pandas as pd

from raygleason.cohort.barcodes import is_normal, parse_barcode
from raygleason.cohort.grade import Grade, count_grades
from raygleason.cohort.tasks import Task, column_of, task_named
from raygleason.config.schema import Config, Unit
from raygleason.labels.cells import Grid
from raygleason.labels.endpoint import in_order, value_key
from raygleason.labels.notation import Split
from raygleason.labels.reading import Labels, read_labels
from raygleason.labels.sources import Tables, load_tables
from raygleason.messages.console import say, some
from raygleason.messages.errors import InputError

COLUMN_TYPES = dict.fromkeys(("tissue_patches", "selected_patches", "damaged_tiles"), "int64") | {"mpp": "float64"}
NO_LABEL = "It has no grade in the label table."
BENIGN = "It is benign, and this task grades cancers."
NO_VALUE = "It has no value in the task's column."
NORMAL = "It is normal tissue, so the tumour's grade is not its own."


@dataclass
class SlideRecord:
    """`name` is that of the slide's embedding file. `pictures` is its picture folder, which a failed one may have too.

    `note` is a remark on a usable slide. `path` and `fingerprint` are of the slide's own file.
    """

    slide_id: str
    status: str = "ok"
    reason: str = ""
    note: str = ""
    format: str | None = None
    mpp: float | None = None
    tissue_patches: int = 0
    selected_patches: int = 0
    damaged_tiles: int = 0
    patient_id: str | None = None
    site: str | None = None
    name: str | None = None
    pictures: str | None = None
    path: str | None = None
    fingerprint: str | None = None
    worker: str | None = None
    grade: Grade | None = field(default=None, metadata={"saved": False})
    own_grade: Grade | None = field(default=None, metadata={"saved": False})
    """What the table gave it, where it now has its patient's."""
    value: str | None = field(default=None, metadata={"saved": False})
    table_mpp: float | None = field(default=None, metadata={"saved": False})
    fold: str | None = field(default=None, metadata={"saved": False})
    split: Split | None = field(default=None, metadata={"saved": False})
    row: int | None = field(default=None, metadata={"saved": False})
    fingerprints: tuple[str, ...] = field(default=(), metadata={"saved": False})

    @property
    def truth(self) -> Grade | str | None:
        """Its grade or, where the task is a column, its value there."""
        return self.grade or self.value

    def exclude(self, status: str, reason: str) -> None:
        self.status, self.reason = status, reason[0].upper() + reason[1:]

    def set_embedded(self, name: str, metadata: dict[str, Any]) -> None:
        vars(self).update({key: metadata[key] for key in SAVED if key in metadata}, name=name, pictures=name)


SAVED = [each.name for each in fields(SlideRecord) if each.metadata.get("saved", True)]


@dataclass
class Manifest:
    records: dict[str, SlideRecord]
    notes: list[str] = field(default_factory=list)
    labels: Labels | None = None
    unit: Unit = "slide"
    """Whose the labels are, and so what is trained on and scored."""

    @classmethod
    def of(cls, slide_ids: Iterable[str]) -> "Manifest":
        return cls({slide_id: SlideRecord(slide_id) for slide_id in slide_ids})

    @classmethod
    def of_embedded(cls, table: pd.DataFrame) -> "Manifest":
        """An earlier command's slides, less its labels and whatever followed from them."""
        records = [
            SlideRecord(**row) for row in table[SAVED].astype(object).where(table.notna(), None).to_dict("records")
        ]
        for record in records:
            record.patient_id = record.site = None
            if record.name:
                record.status, record.reason = "ok", ""
        return cls({record.slide_id: record for record in records})

    @property
    def usable(self) -> list[SlideRecord]:
        return [record for record in self.records.values() if record.status == "ok"]

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)
            say(message)

    def identify(self, labels: Tables | None, config: Config) -> None:
        """Give each slide its patient, site and grade, from the tables and from a TCGA barcode."""
        spelling = {value_key(each): each for each in config.labels.classes or ()}
        if tables := load_tables(labels):
            self.labels = labels_for(list(self.records), tables, config)
            for message in self.labels.notes:
                self.note(message)
            if self.records and (orphans := self.labels.without_slide):
                self.note(f"Labels without a slide ({len(orphans):,}): {some(orphans)}.")
        for record in self.records.values():
            if self.labels and (label := self.labels.by_slide.get(record.slide_id)):
                record.grade, record.table_mpp = label.grade, label.mpp
                record.patient_id, record.site = label.patient, label.site
                record.fold, record.split, record.row = label.fold, label.split, label.row
                record.value = label.value and spelling.get(value_key(label.value), label.value)
            if barcode := parse_barcode(record.slide_id):
                record.patient_id, record.site = record.patient_id or barcode.patient, record.site or barcode.site
                if barcode.frozen and not config.slides.frozen_sections and record.status == "ok":
                    record.exclude("skipped", "It is a frozen section. To use it, --set slides.frozen_sections=true.")
        self._find_unit(config)

    def _find_unit(self, config: Config) -> None:
        """A label that never differs between a patient's slides is his, and some of those slides may not show it."""
        patients: dict[str, list[SlideRecord]] = defaultdict(list)
        for record in self.records.values():
            if record.patient_id and record.truth:
                patients[record.patient_id].append(record)
        several = [slides for slides in patients.values() if sum(each.status == "ok" for each in slides) > 1]
        differing = [slides for slides in patients.values() if len({each.truth for each in slides}) > 1]
        if not several or config.labels.level == "slide" or (differing and config.labels.level == "auto"):
            return
        if differing and column_of(config.task):
            names = some(each.slide_id for each in differing[0])
            raise InputError(
                f"One patient's slides differ in their value: {names}. Correct it, or leave out labels.level."
            )
        for slides in differing:
            highest = max((each.grade for each in slides if each.grade), key=lambda grade: (grade.rank, grade.severity))
            for record in slides:
                record.own_grade, record.grade = record.grade, highest
        self.unit = "patient"
        self.note(
            f"Each label is taken as the patient's, so his slides are learned from and scored together "
            f"({len(several):,} have several). If each slide has its own, --set labels.level=slide."
        )

    def skip_ungraded(self, config: Config) -> None:
        """Exclude the slides that the task cannot learn from."""
        if ungraded := [record for record in self.usable if not record.truth]:
            self.note(f"Slides without a label ({len(ungraded):,}): {some(record.slide_id for record in ungraded)}.")
        for record in self.usable:
            if not record.truth:
                unlabelled = NO_VALUE if column_of(config.task) else NO_LABEL
                record.exclude("skipped", NORMAL if is_normal(record.slide_id) else unlabelled)
            elif record.grade and record.grade.group == 0 and not config.trains_on_benign:
                record.exclude("skipped", BENIGN)
            elif config.labels.classes and record.value not in config.labels.classes:
                record.exclude("skipped", f"Its value, {record.value}, is not among labels.classes.")
        source = _own_column(self.usable)
        if config.cv.test_sites or config.cv.test_share:
            if source:
                raise InputError(
                    f"The table has its own {source} column, and cv.test_share or cv.test_sites asks for another "
                    f"split. Leave that out, or ignore the column with --set labels.{source}=none."
                )
            sites = {record.site for record in self.usable if record.site}
            if unknown := [site for site in config.cv.test_sites if site not in sites]:
                known = f"The sites are {some(sorted(sites))}." if sites else "Give the table a site column."
                raise InputError(f"cv.test_sites names {some(unknown)}, which no labelled slide is from. {known}")
        elif source:
            unused = "cv.folds and cv.group_by" if not any(r.fold and r.split for r in self.usable) else "its folds"
            self.note(
                f"The table's own {source} column is used, not {unused}. To ignore it, --set labels.{source}=none."
            )
            for record in self.usable:
                if source == "split" and not record.split:
                    record.exclude("skipped", "Its row is marked neither train nor test.")

    def require_usable(self) -> None:
        if not self.usable:
            raise InputError("No slide can be used.\n" + "\n".join(self.problems()))

    def problems(self) -> list[str]:
        """A line for each cause, naming its slides."""
        causes = defaultdict(list)
        for record in self.records.values():
            if record.status != "ok":
                causes[record.status, record.reason].append(record.slide_id)
        return [f"{status.capitalize()}: {some(slides)}. {reason}" for (status, reason), slides in causes.items()]

    def count_grades(self, by_patient: bool) -> dict[str, int]:
        return count_grades(
            {((by_patient and each.patient_id) or each.slide_id, each.truth) for each in self.usable if each.truth}
        )

    def gleason(self) -> dict[str, str]:
        return {each.slide_id: str(each.grade) for each in self.records.values() if each.grade}

    def table(self) -> pd.DataFrame:
        rows = [
            vars(record) | {"reason": record.reason or record.note, "gleason": record.grade and str(record.grade)}
            for record in self.records.values()
        ]
        columns = [*SAVED, "gleason", "value"]
        return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(columns, "string") | COLUMN_TYPES)


def labels_for(slide_ids: list[str], tables: Sequence[tuple[str, bytes | Grid]], config: Config) -> Labels:
    task = task_named(config.task)
    return read_labels(tables, config.labels, slide_ids, sevens_must_split=task.splits_sevens, endpoint=task.column)


def fold_source(records: list[SlideRecord], config: Config) -> str:
    """ "split" for one fixed test set, "fold" for the label table's own folds, and "raygleason" for drawn ones."""
    return "split" if config.cv.test_share or config.cv.test_sites else _own_column(records) or "raygleason"


def split_of(record: SlideRecord, config: Config) -> Split | None:
    return ("test" if record.site in config.cv.test_sites else "train") if config.cv.test_sites else record.split


def _own_column(records: list[SlideRecord]) -> str | None:
    return next((name for name in ("split", "fold") if any(getattr(each, name) for each in records)), None)


def task_of(records: list[SlideRecord], config: Config) -> Task:
    """A column's classes are the values that these slides have, unless the config lists them."""
    return task_named(config.task, config.labels.classes or in_order(each.value for each in records if each.value))
