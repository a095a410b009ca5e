import pytest

from raygleason.cohort.grade import Grade
from raygleason.labels.notation import parse_gleason, parse_isup, parse_pattern, says_benign, says_ungraded

SPELLINGS = {
    Grade(2, (3, 4)): "3+4|3 + 4|3+4=7|7 (3+4)|3+4 (7)|Gleason 3+4|GG2|ISUP 2|Grade group II|7a|3.0+4.0|3/4|'3+4"
    "|Gleason score 3+4=7 (Grade Group 2)|GS 7=3+4|3+4 (tertiary 5)|３＋４|GG2 (3+4=7)|3+4 (5)|3–4"
    "|3+4=7 (5)|2 (3+4)|GS3+4|Gleason 7/10 (3+4)|3+4, 20% pattern 4|3+4 (pattern 4: 10%)|Gleason grade group 2"
    "|Prostatic adenocarcinoma, Gleason score 3 + 4 = 7 (ISUP/WHO grade group 2), 4.5 mm, in 3/4 cores.",
    Grade(3, (4, 3)): "4+3|GG 3|7b|7b (4+3)|ISUP grade 3|Grade Group 3 (4+3)|4+3+5|4+3 with minor pattern 5|4+3 T5",
    Grade(1, (3, 3)): "3+3|6|6.0|GG1",
    Grade(1, (2, 4)): "2+4",
    Grade(4, (3, 5)): "3+5",
    Grade(4): "8|GG4",
    Grade(5): "9|GG5",
    Grade(5, (5, 5)): "5+5|10",
    Grade(None): "7|7.0|Gleason 7",
    Grade(0): "0+0|0|negative|Benign|no cancer|ISUP 0|No tumour seen|Negative for malignancy|HGPIN|High-grade PIN"
    "|Benign prostatic tissue with chronic inflammation|No evidence of malignancy.|non-cancerous",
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
        *[(cell, "contradicts itself") for cell in ("3+4=5", "3+4 (3)", "3+4=7b", "GG2 (8)", "6, 7")],
        *[(cell, "is not a Gleason score") for cell in ("previous 3+4", "not benign", "GG 3-4", "GG2/3", "cancer")],
        *[(cell, "is not a Gleason score") for cell in ("benign, 3+3", "suspicious for 3+3", "3.4", "3+4+7", ">7")],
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


@pytest.mark.parametrize("cell", ["ASAP", "HGPIN + ASAP", "Atypical glands, suspicious for carcinoma", "IDC-P"])
def test_neither_benign_nor_graded(cell):
    assert says_ungraded(cell)
    assert not says_benign(cell)
