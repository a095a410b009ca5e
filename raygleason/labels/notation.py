"""The ways in which people write a grade. Each parser takes a cell that is not missing, or raises ValueError."""

import re
import unicodedata
from functools import lru_cache

from raygleason.cohort.grade import Grade

BENIGN = Grade(0)
BARE_SEVEN = Grade(None)
_BY_GROUP = {0: BENIGN, 1: Grade(1, (3, 3)), 2: Grade(2, (3, 4)), 3: Grade(3, (4, 3)), 4: Grade(4), 5: Grade(5)}
_BY_SUM = {0: BENIGN, 6: _BY_GROUP[1], 7: BARE_SEVEN, 8: Grade(4), 9: Grade(5), 10: Grade(5, (5, 5))}
_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4, "v": 5}

# These match a cell in lower case and without spaces.
_BENIGN = re.compile(r"benign|negative|neg|normal|(no|non-?)(cancer(ous)?|tumou?r)|nc")
_GROUP_WORD = r"(?:isup|who/isup|ggg?|(?:gleason)?(?:grade)?group)(?:grade|group|gg)*[:=_-]?"
_GROUP = re.compile(rf"(?P<named>{_GROUP_WORD})?(?:grade|g)?(?P<group>[0-5]|i{{1,3}}|iv|v)")
_SCORE_WORD = r"(?:gleason|score|sum|grade|pattern|g[sp]?|[:=_])*"
_PATTERN = re.compile(rf"{_SCORE_WORD}([0-5])")
_SUM = re.compile(rf"{_SCORE_WORD}(\d\d?)(?:/10)?")
_SEVEN_AB = re.compile(rf"{_SCORE_WORD}7([ab])")
_SCORE = re.compile(
    rf"{_SCORE_WORD}(?:(?P<before>\d\d?)[ab]?(?:/10)?[=(:])?\(?(?P<primary>[0-5])[+/-](?P<secondary>[0-5])\)?"
    r"(?:[=(](?P<after>\d\d?)[ab]?(?:/10)?\)?)?"
    r"(?:[,;(]?(?:with)?(?:tertiary|t)(?:pattern)?[1-5]\)?)?"
    rf"(?:[,;(/-]?{_GROUP_WORD}(?P<group>[0-5])\)?)?"
)
_MONTH = "(jan|feb|m[aä]r|mrz|a[pv]r|ma[iy])[a-z]*"
_DATE = re.compile(rf"\d+[-/.]\d+[-/.]\d.*|\d+[-/.]?{_MONTH}.*|{_MONTH}[-/.]?\d.*|[34]\d{{4}}")


@lru_cache(1024)
def parse_gleason(cell: str) -> Grade:
    text = _plain(cell)
    if _BENIGN.fullmatch(text):
        return BENIGN
    if found := _SCORE.fullmatch(text):
        primary, secondary = int(found["primary"]), int(found["secondary"])
        grade = from_patterns(primary, secondary)
        stated = {"before": primary + secondary, "after": primary + secondary, "group": grade.group}
        if any(found[part] and int(found[part]) != expected for part, expected in stated.items()):
            raise ValueError("contradicts itself. Correct the cell")
        return grade
    if found := _SEVEN_AB.fullmatch(text):
        return _BY_GROUP[2 if found[1] == "a" else 3]
    if (found := _GROUP.fullmatch(text)) and found["named"]:
        return parse_isup(cell)
    if (found := _SUM.fullmatch(text)) and int(found[1]) in _BY_SUM:
        return _BY_SUM[int(found[1])]
    if _GROUP.fullmatch(text):
        raise ValueError(
            "could be a pattern, a score or a grade group. Write it like 3+3 or GG1, "
            "or name a column of grade groups with --set labels.isup=NAME"
        )
    raise _unreadable(text, "a Gleason score such as 3+4, GG2 or benign")


@lru_cache(1024)
def parse_isup(cell: str) -> Grade:
    text = _plain(cell)
    if _BENIGN.fullmatch(text):
        return BENIGN
    if found := _GROUP.fullmatch(text):
        return _BY_GROUP[_ROMAN.get(found["group"]) or int(found["group"])]
    if "+" in text:
        return parse_gleason(cell)
    raise _unreadable(text, "a grade group from 0 (benign) to 5")


@lru_cache(1024)
def parse_pattern(cell: str) -> int:
    text = _plain(cell)
    if _BENIGN.fullmatch(text):
        return 0
    if found := _PATTERN.fullmatch(text):
        return int(found[1])
    raise _unreadable(text, "a Gleason pattern from 1 to 5, or 0 for benign")


def from_patterns(primary: int, secondary: int) -> Grade:
    total = primary + secondary
    if total == 0:
        return BENIGN
    if 0 in (primary, secondary):
        raise ValueError("pairs a pattern with 0. Write a single pattern twice, as in 3+3")
    group = 1 if total <= 6 else (2 if primary < secondary else 3) if total == 7 else 4 if total == 8 else 5
    return Grade(group, (primary, secondary))


def reconcile(first: Grade, second: Grade) -> Grade | None:
    """The more exact of two grades, or None where they contradict each other."""
    if BARE_SEVEN in (first, second):
        other = second if first == BARE_SEVEN else first
        return other if other.group in (None, 2, 3) else None
    if first.group != second.group:
        return None
    # Group 1 is read as 3+3, which must not contradict an old 2+4.
    if first.group != 1 and first.patterns and second.patterns and first != second:
        return None
    return first if first.patterns else second


def _plain(cell: str) -> str:
    text = "".join(unicodedata.normalize("NFKC", cell).casefold().split())
    return re.sub(r"(?<=\d)[.,]0+(?=$|\+)", "", text.strip("'\"="))


def _unreadable(text: str, expected: str) -> ValueError:
    if _DATE.fullmatch(text):
        return ValueError("is a date, which a spreadsheet makes of 3/4 or 3-4. Type the grade again, like 3+4")
    return ValueError(f"is not {expected}. Correct the cell, or empty it to leave the row ungraded")
