import pytest

from raygleason.cohort.grade import Grade
from raygleason.labels.notation import parse_gleason, parse_isup, parse_pattern

SPELLINGS = {
    Grade(2, (3, 4)): "3+4|3 + 4|3+4=7|7 (3+4)|3+4 (7)|Gleason 3+4|GG2|ISUP 2|Grade group II|7a|3.0+4.0|3/4|'3+4"
    "|Gleason score 3+4=7 (Grade Group 2)|GS 7=3+4|3+4 (tertiary 5)|３＋４",
    Grade(3, (4, 3)): "4+3|GG 3|7b|7b (4+3)|ISUP grade 3",
    Grade(1, (3, 3)): "3+3|6|6.0|GG1",
    Grade(1, (2, 4)): "2+4",
    Grade(4, (3, 5)): "3+5",
    Grade(4): "8|GG4",
    Grade(5): "9|GG5",
    Grade(5, (5, 5)): "5+5|10",
    Grade(None): "7|7.0|Gleason 7",
    Grade(0): "0+0|0|negative|Benign|no cancer|ISUP 0",
}


@pytest.mark.parametrize(("cell", "grade"), [(c, grade) for grade, all in SPELLINGS.items() for c in all.split("|")])
def test_gleason(cell, grade):
    assert parse_gleason(cell) == grade


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        *[(date, "is a date") for date in ("4-Mar", "Mar-04", "03. Apr", "2024-03-04", "3/4/2024", "45355")],
        ("3+4=8", "contradicts itself"),
        ("4+3 (GG2)", "contradicts itself"),
        ("3", "labels.isup"),
        ("3+0", "pairs a pattern with 0"),
        *[(cell, "is not a Gleason score") for cell in ("3+6", "3+4, 4+3", "3+4?", "34", "7.5", "11", "high")],
    ],
)
def test_unreadable_gleason(cell, cause):
    with pytest.raises(ValueError, match=cause):
        parse_gleason(cell)


def test_grade_groups():
    cells = ["0", "1", "2.0", "III", "GG4", "5"]
    assert [str(parse_isup(cell)) for cell in cells] == ["benign", "3+3", "3+4", "4+3", "GG4", "GG5"]
    with pytest.raises(ValueError, match="is not a grade group"):
        parse_isup("7")


@pytest.mark.parametrize("cell", ["3", "3.0", "3,0", "Pattern 3", "G3"])
def test_pattern(cell):
    assert parse_pattern(cell) == 3
