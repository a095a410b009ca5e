"""The questions that a model can answer. Settings, help texts and the report all take them from here."""

from collections.abc import Sequence
from dataclasses import dataclass

from raygleason.cohort.grade import Grade

COLUMN = "column:"


@dataclass(frozen=True)
class Task:
    name: str
    title: str
    classes: tuple[str, ...]
    class_of_group: dict[int | None, int]
    """The class of each grade group that is scored. The key None is a bare 7."""
    sides: tuple[str, str]
    """What the low and the high end of the evidence scale stand for."""
    finetune_patterns: tuple[int, ...] = (3, 4, 5)
    uses_benign: bool = True
    only_patterns: tuple[tuple[int, int], ...] = ()
    """If any are given, only these Gleason scores are scored."""
    caveat: tuple[str, str] | None = None
    """A statement and its explanation, shown with the grades of a model that knows only this task."""
    definition: str = ""
    """A sentence for the methods, where the classes' names do not say enough."""

    def label(self, truth: Grade | str | None) -> int:
        """The index of the class of a grade, or of a column's value; -1 if it is not scored."""
        if not isinstance(truth, Grade):
            return self.classes.index(truth) if truth in self.classes else -1
        if self.only_patterns and truth.patterns not in self.only_patterns:
            return -1
        return self.class_of_group.get(truth.group, -1)

    @property
    def column(self) -> str | None:
        return column_of(self.name)

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def is_ordered(self) -> bool:
        """Nothing is assumed of how a column's three or more classes relate."""
        return self.is_binary or not self.column

    @property
    def scope(self) -> str:
        """What its classes have in common, as in "graded benign, not 7"."""
        return "7" if self.only_patterns else "cancer"

    @property
    def class_names(self) -> tuple[str, ...]:
        """As a reader is shown them, since a bare 0 does not say benign."""
        return ("benign", *(f"GG{group}" for group in self.classes[1:])) if self.name == "isup" else self.classes

    @property
    def probability_columns(self) -> list[str]:
        return [f"p_{name}" for name in self.classes]

    @property
    def patient_columns(self) -> list[str]:
        return [f"patient_{name}" for name in self.probability_columns]

    @property
    def splits_sevens(self) -> bool:
        return not self.column and None not in self.class_of_group

    @property
    def scores_pure_slides(self) -> bool:
        """Whether the slides that can fine-tune the extractor could also be scored."""
        return 1 in self.class_of_group


TASKS = {
    task.name: task
    for task in (
        Task(
            "gs7",
            "Gleason 3+4 against 4+3",
            classes=("3+4", "4+3"),
            class_of_group={2: 0, 3: 1},
            sides=("3+4", "4+3"),
            finetune_patterns=(3, 4),
            only_patterns=((3, 4), (4, 3)),
            caveat=("This model presumes a Gleason score of 7.", "It calls any slide 3+4 or 4+3, even a benign one."),
        ),
        Task(
            "low-high",
            "Low against high grade",
            classes=("low", "high"),
            class_of_group={None: 0, 1: 0, 2: 0, 3: 0, 4: 1, 5: 1},
            sides=("low grade", "high grade"),
            uses_benign=False,
            definition="Low grade is a Gleason score of 7 or less, and high grade is 8 or more.",
        ),
        Task(
            "isup",
            "ISUP grade group",
            classes=tuple("012345"),
            class_of_group={group: group for group in range(6)},
            sides=("group 2 or below", "group 3 or above"),
            definition="Classes 1 to 5 are the ISUP grade groups, and 0 is benign.",
        ),
        Task(
            "cancer",
            "Benign against cancer",
            classes=("benign", "cancer"),
            class_of_group={0: 0, None: 1, **dict.fromkeys(range(1, 6), 1)},
            sides=("benign", "cancer"),
        ),
        Task(
            "significant",
            "Clinically significant cancer",
            classes=("insignificant", "significant"),
            class_of_group={0: 0, 1: 0, None: 1, **dict.fromkeys(range(2, 6), 1)},
            sides=("benign or group 1", "group 2 or above"),
            definition="Significant cancer is ISUP grade group 2 or above; insignificant is group 1 or benign.",
        ),
    )
}


def column_of(task: str) -> str | None:
    """The column that a task such as column:recurrence names."""
    return task.removeprefix(COLUMN) if task.startswith(COLUMN) else None


def task_named(name: str, classes: Sequence[str] | None = None) -> Task:
    """Only a column's task needs its `classes`."""
    if not (column := column_of(name)):
        return TASKS[name]
    classes = tuple(classes or ())
    if len(classes) == 2:
        return Task(name, f"{column}: {classes[0]} against {classes[1]}", classes, {}, (classes[0], classes[1]))
    return Task(name, column, classes, {}, ("another class", "the predicted class"))
