"""Every slide that a command found, and what became of it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, fields

import pandas as pd

from raygleason.cohort.barcodes import parse_barcode
from raygleason.cohort.grade import Grade, count_grades
from raygleason.cohort.labels import MAX_TABLE_BYTES, Labels, read_labels
from raygleason.cohort.tasks import TASKS
from raygleason.config import Config
from raygleason.console import say, some
from raygleason.errors import InputError
from raygleason.storage import Location, PathLike

COLUMN_TYPES = dict.fromkeys(("tissue_patches", "selected_patches", "damaged_tiles"), "int64") | {"mpp": "float64"}
NO_LABEL = "It has no grade in the label table."
BENIGN = "It is benign, and this task grades cancers."


@dataclass
class Entry:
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
    fingerprints: tuple[str, ...] = field(default=(), metadata={"saved": False})

    def set_aside(self, status: str, reason: str) -> None:
        self.status, self.reason = status, reason[0].upper() + reason[1:]


SAVED = [each.name for each in fields(Entry) if each.metadata.get("saved", True)]


@dataclass
class Roster:
    entries: dict[str, Entry]
    notes: list[str] = field(default_factory=list)
    labels: Labels | None = None

    @classmethod
    def of(cls, slide_ids: Iterable[str]) -> "Roster":
        return cls({slide_id: Entry(slide_id) for slide_id in slide_ids})

    @classmethod
    def of_embedded(cls, table: pd.DataFrame) -> "Roster":
        """An earlier command's slides, less its labels and whatever followed from them."""
        entries = [Entry(**row) for row in table[SAVED].astype(object).where(table.notna(), None).to_dict("records")]
        for entry in entries:
            entry.patient_id = entry.site = None
            if entry.name:
                entry.status, entry.reason = "ok", ""
        return cls({entry.slide_id: entry for entry in entries})

    @property
    def usable(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.status == "ok"]

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)
            say(message)

    def identify(self, labels: PathLike | None, config: Config) -> None:
        """Give each slide its patient, site and grade, from the table and from a TCGA barcode."""
        if labels is not None:
            self.labels = _read_labels(Location.of(labels), list(self.entries), config)
            for message in self.labels.notes:
                self.note(message)
            if self.entries and (orphans := self.labels.without_slide):
                self.note(f"Labels without a slide ({len(orphans):,}): {some(orphans)}.")
        for entry in self.entries.values():
            if self.labels and (label := self.labels.by_slide.get(entry.slide_id)):
                entry.grade, entry.table_mpp = label.grade, label.mpp
                entry.patient_id, entry.site = label.patient, label.site
            if barcode := parse_barcode(entry.slide_id):
                entry.patient_id, entry.site = entry.patient_id or barcode.patient, entry.site or barcode.site
                if barcode.frozen and not config.slides.frozen_sections and entry.status == "ok":
                    entry.set_aside("skipped", "It is a frozen section. To use it, --set slides.frozen_sections=true.")

    def skip_ungraded(self, config: Config) -> None:
        """Set aside the slides that the task cannot learn from."""
        if ungraded := [entry for entry in self.usable if not entry.grade]:
            self.note(f"Slides without a label ({len(ungraded):,}): {some(entry.slide_id for entry in ungraded)}.")
        for entry in self.usable:
            barcode = parse_barcode(entry.slide_id)
            if not entry.grade:
                normal = barcode and barcode.normal
                entry.set_aside(
                    "skipped", "It is normal tissue, so the tumour's grade is not its own." if normal else NO_LABEL
                )
            elif entry.grade.group == 0 and not TASKS[config.task].uses_benign:
                entry.set_aside("skipped", BENIGN)

    def require_usable(self) -> None:
        if not self.usable:
            raise InputError("No slide can be used.\n" + "\n".join(self.problems()))

    def problems(self) -> list[str]:
        """A line for each cause, naming its slides."""
        causes = defaultdict(list)
        for entry in self.entries.values():
            if entry.status != "ok":
                causes[entry.status, entry.reason].append(entry.slide_id)
        return [f"{status.capitalize()}: {some(slides)}. {reason}" for (status, reason), slides in causes.items()]

    def count_grades(self, by_patient: bool) -> dict[str, int]:
        return count_grades({((by_patient and e.patient_id) or e.slide_id, e.grade) for e in self.usable if e.grade})

    def table(self) -> pd.DataFrame:
        rows = [
            vars(entry) | {"reason": entry.reason or entry.note, "gleason": entry.grade and str(entry.grade)}
            for entry in self.entries.values()
        ]
        columns = [*SAVED, "gleason"]
        return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(columns, "string") | COLUMN_TYPES)


def _read_labels(file: Location, slide_ids: list[str], config: Config) -> Labels:
    try:
        if (file.info().size or 0) > MAX_TABLE_BYTES:
            raise InputError(f"{file} is over the limit of {MAX_TABLE_BYTES >> 20} MiB. Keep only the columns needed.")
        content = file.read()
    except OSError as error:
        raise InputError(f"Cannot read the label table {file}. Check that it is a file, and its path.") from error
    return read_labels(content, file.name, config.labels, slide_ids, sevens_must_split=TASKS[config.task].splits_sevens)
