"""What the tables say of one slide or patient."""

from dataclasses import dataclass, field, replace

from raygleason.cohort.grade import Grade
from raygleason.labels.notation import Split, reconcile
from raygleason.messages.console import some
from raygleason.messages.errors import InputError

_REMEDIES = {
    "patient": "If these are numbers within a patient, name the column of file names with --set labels.slide=NAME",
    "grade": "If they are of different slides, use --set labels.slide=NAME; if one is the case's, labels.gleason=NAME",
    "site": "If it is no hospital, use --set labels.site=none; if each numbers its own men, labels.ids_per_site=true",
    **dict.fromkeys(("mpp", "fold", "split", "value"), "If they are of different slides, use --set labels.slide=NAME"),
}


@dataclass(frozen=True)
class Label:
    grade: Grade | None
    patient: str | None
    site: str | None
    mpp: float | None
    row: int
    """As a spreadsheet numbers it."""
    fold: str | None = None
    split: Split | None = None
    table: str = field(default="", compare=False)
    """The file's name, where there are several."""
    value: str | None = None
    """In the column that the task names."""

    @property
    def truth(self) -> Grade | str | None:
        """What is to be learned. A table is read for one or the other."""
        return self.grade or self.value

    def blank(self) -> "Label":
        return replace(self, grade=None, value=None)

    @property
    def place(self) -> str:
        return f"{self.row} of {self.table}" if self.table else str(self.row)


def merge(key: str, labels: list[Label]) -> Label:
    """Rows about one slide or patient may repeat and complete each other, but not differ."""
    if len(labels) == 1:
        return labels[0]
    merged = next((label for label in labels if label.truth), labels[0])
    for name, remedy in _REMEDIES.items():
        source, *others = [label for label in labels if getattr(label, name) is not None] or [merged]
        for label in others:
            known, value = getattr(source, name), getattr(label, name)
            agreed = reconcile(known, value) if name == "grade" else known if known == value else None
            if agreed is None:
                raise InputError(
                    f"rows {source.place} and {label.place} give {key!r} two values of its {name}, {known} and "
                    f"{value}. Correct or delete one. {remedy}."
                )
            source = source if agreed == known else label
        merged = replace(merged, **{name: getattr(source, name)})
    return merged


def name_rows(places: list[int] | list[str]) -> str:
    return f"row{'s' * (len(places) > 1)} {some(map(str, places))}"
