"""The three questions that a model can answer."""

from dataclasses import dataclass

from raygleason.cohort.grade import Grade


@dataclass(frozen=True)
class Task:
    """`class_of_group` has an entry for each grade group that is scored; the key None is a bare 7."""

    name: str
    classes: tuple[str, ...]
    class_of_group: dict[int | None, int]
    tuning_patterns: tuple[int, ...]
    uses_benign: bool = True

    def label(self, grade: Grade) -> int:
        """The index of the grade's class, or -1 if it is not scored."""
        if self.name == "gs7" and grade.patterns not in ((3, 4), (4, 3)):
            return -1
        return self.class_of_group.get(grade.group, -1)

    @property
    def probability_columns(self) -> list[str]:
        return [f"p_{name}" for name in self.classes]

    @property
    def splits_sevens(self) -> bool:
        return None not in self.class_of_group


TASKS = {
    task.name: task
    for task in (
        Task("gs7", ("3+4", "4+3"), {2: 0, 3: 1}, (3, 4)),
        Task("low-high", ("low", "high"), {None: 0, 1: 0, 2: 0, 3: 0, 4: 1, 5: 1}, (3, 4, 5), uses_benign=False),
        Task("isup", tuple("012345"), {group: group for group in range(6)}, (3, 4, 5)),
    )
}
PRESUMES_SEVEN = "This model presumes a Gleason score of 7.", "It calls any slide 3+4 or 4+3, even a benign one."
