"""The questions that a model can answer. Settings, help texts and the report all take them from here."""

from dataclasses import dataclass

from raygleason.cohort.grade import Grade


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

    def label(self, grade: Grade) -> int:
        """The index of the grade's class, or -1 if it is not scored."""
        if self.only_patterns and grade.patterns not in self.only_patterns:
            return -1
        return self.class_of_group.get(grade.group, -1)

    @property
    def scope(self) -> str:
        """What its classes have in common, as in "graded benign, not 7"."""
        return "7" if self.only_patterns else "cancer"

    @property
    def probability_columns(self) -> list[str]:
        return [f"p_{name}" for name in self.classes]

    @property
    def splits_sevens(self) -> bool:
        return None not in self.class_of_group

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
        ),
        Task(
            "isup",
            "ISUP grade group",
            classes=tuple("012345"),
            class_of_group={group: group for group in range(6)},
            sides=("group 2 or below", "group 3 or above"),
        ),
        Task(
            "cancer",
            "Benign against cancer",
            classes=("benign", "cancer"),
            class_of_group={0: 0, None: 1, **dict.fromkeys(range(1, 6), 1)},
            sides=("benign", "cancer"),
        ),
    )
}
