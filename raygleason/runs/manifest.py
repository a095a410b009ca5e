"""Every slide that a command found, and what became of it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

import pandas as pd

from raygleason.cohort.barcodes import parse_barcode
from raygleason.cohort.grade import Grade, count_grades
from raygleason.cohort.tasks import TASKS
from raygleason.config.schema import Config
from raygleason.labels.notation import Split
from raygleason.labels.reading import MAX_TABLE_BYTES, Labels, read_labels
from raygleason.messages.console import say, some
from raygleason.messages.errors import InputError
from raygleason.storage.location import Location, Paths, locations

COLUMN_TYPES = dict.fromkeys(("tissue_patches", "selected_patches", "damaged_tiles"), "int64") | {"mpp": "float64"}
NO_LABEL = "It has no grade in the label table."
BENIGN = "It is benign, and this task grades cancers."


@dataclass
class SlideRecord:
    """`name` is that of the slide's embedding file and picture folder. `note` is a remark on a usable slide."""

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
    worker: str | None = None
    grade: Grade | None = field(default=None, metadata={"saved": False})
    table_mpp: float | None = field(default=None, metadata={"saved": False})
    fold: str | None = field(default=None, metadata={"saved": False})
    split: Split | None = field(default=None, metadata={"saved": False})
    row: int | None = field(default=None, metadata={"saved": False})
    fingerprints: tuple[str, ...] = field(default=(), metadata={"saved": False})

    def exclude(self, status: str, reason: str) -> None:
        self.status, self.reason = status, reason[0].upper() + reason[1:]

    def set_embedded(self, name: str, metadata: dict[str, Any]) -> None:
        vars(self).update({key: metadata[key] for key in SAVED if key in metadata}, name=name)


SAVED = [each.name for each in fields(SlideRecord) if each.metadata.get("saved", True)]


@dataclass
class Manifest:
    records: dict[str, SlideRecord]
    notes: list[str] = field(default_factory=list)
    labels: Labels | None = None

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

    def identify(self, labels: Paths | None, config: Config) -> None:
        """Give each slide its patient, site and grade, from the tables and from a TCGA barcode."""
        if files := locations(labels):
            self.labels = _read_labels(files, list(self.records), config)
            for message in self.labels.notes:
                self.note(message)
            if self.records and (orphans := self.labels.without_slide):
                self.note(f"Labels without a slide ({len(orphans):,}): {some(orphans)}.")
        for record in self.records.values():
            if self.labels and (label := self.labels.by_slide.get(record.slide_id)):
                record.grade, record.table_mpp = label.grade, label.mpp
                record.patient_id, record.site = label.patient, label.site
                record.fold, record.split, record.row = label.fold, label.split, label.row
            if barcode := parse_barcode(record.slide_id):
                record.patient_id, record.site = record.patient_id or barcode.patient, record.site or barcode.site
                if barcode.frozen and not config.slides.frozen_sections and record.status == "ok":
                    record.exclude("skipped", "It is a frozen section. To use it, --set slides.frozen_sections=true.")

    def skip_ungraded(self, config: Config) -> None:
        """Exclude the slides that the task cannot learn from."""
        if ungraded := [record for record in self.usable if not record.grade]:
            self.note(f"Slides without a label ({len(ungraded):,}): {some(record.slide_id for record in ungraded)}.")
        for record in self.usable:
            barcode = parse_barcode(record.slide_id)
            if not record.grade:
                normal = barcode and barcode.normal
                record.exclude(
                    "skipped", "It is normal tissue, so the tumour's grade is not its own." if normal else NO_LABEL
                )
            elif record.grade.group == 0 and not config.trains_on_benign:
                record.exclude("skipped", BENIGN)
        if (source := fold_source(self.usable)) != "raygleason":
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
            {((by_patient and each.patient_id) or each.slide_id, each.grade) for each in self.usable if each.grade}
        )

    def table(self) -> pd.DataFrame:
        rows = [
            vars(record) | {"reason": record.reason or record.note, "gleason": record.grade and str(record.grade)}
            for record in self.records.values()
        ]
        columns = [*SAVED, "gleason"]
        return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(columns, "string") | COLUMN_TYPES)


def fold_source(records: list[SlideRecord]) -> str:
    """Who decides the folds: the label table's "split" or "fold" column, or "raygleason"."""
    return next((name for name in ("split", "fold") if any(getattr(each, name) for each in records)), "raygleason")


def _read_labels(files: list[Location], slide_ids: list[str], config: Config) -> Labels:
    alike = len({file.name for file in files}) < len(files)
    tables = [(str(file) if alike else file.name, _read_table(file)) for file in files]
    return read_labels(tables, config.labels, slide_ids, sevens_must_split=TASKS[config.task].splits_sevens)


def _read_table(file: Location) -> bytes:
    try:
        if (file.info().size or 0) > MAX_TABLE_BYTES:
            raise InputError(f"{file} is over the limit of {MAX_TABLE_BYTES >> 20} MiB. Keep only the columns needed.")
        return file.read()
    except OSError as error:
        raise InputError(f"Cannot read the label table {file}. Check that it is a file, and its path.") from error
