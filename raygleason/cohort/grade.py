"""What a table says of one slide's cancer."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Grade:
    """Benign is group 0. Groups 4 and 5 alone do not give the patterns, and a bare 7 does not give the group."""

    group: int | None
    patterns: tuple[int, int] | None = None

    @property
    def rank(self) -> float:
        """The place on the ordinal scale; a bare 7 lies between groups 2 and 3."""
        return 2.5 if self.group is None else self.group

    @property
    def severity(self) -> float:
        """2·primary + secondary, or what is usual for the group. That sum would tie 3+5 with 4+3, and 5+3 with 4+5."""
        if self.patterns and self.group != 4:
            return 2 * self.patterns[0] + self.patterns[1]
        return {0: 7, None: 10.5, 5: 13.5}.get(self.group, 8 + self.rank)

    @property
    def pure_pattern(self) -> int | None:
        if self.patterns and self.patterns[0] == self.patterns[1] >= 3:
            return self.patterns[0]
        return None

    def __str__(self) -> str:
        if self.patterns:
            return "{}+{}".format(*self.patterns)
        return {None: "7", 0: "benign"}.get(self.group, f"GG{self.group}")


def count_grades(grades: Iterable[tuple[str, Grade | str]]) -> dict[str, int]:
    """How many (owner, grade) pairs have each grade, lowest grade first. A column's value may stand for a grade."""
    counts = Counter(grade for _, grade in grades)
    return {
        str(grade): counts[grade] for grade in sorted(counts, key=lambda grade: (getattr(grade, "rank", 0), str(grade)))
    }
