"""The ways in which people write a grade. Each parser takes a cell that is not missing, or raises ValueError."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

from raygleason.cohort.grade import Grade

Split = Literal["train", "test"]

BENIGN = Grade(0)
BARE_SEVEN = Grade(None)
_BY_GROUP = {0: BENIGN, 1: Grade(1, (3, 3)), 2: Grade(2, (3, 4)), 3: Grade(3, (4, 3)), 4: Grade(4), 5: Grade(5)}
_BY_SUM = {"0": BENIGN, "6": _BY_GROUP[1], "7": BARE_SEVEN, "7a": _BY_GROUP[2], "7b": _BY_GROUP[3]}
_BY_SUM |= {"8": Grade(4), "9": Grade(5), "10": Grade(5, (5, 5))}
_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4, "v": 5}

# These match a cell in lower case. Every word must be known, since any other could be "previous" or "no".
_CANCER = "(adeno)?carcinoma|cancer(ous)?|tumou?r|malignan(cy|t)|neoplasia"
_BENIGN = (
    rf"(no|non|negative for|free of) ?(evidence of )?(prostat(e|ic) )?({_CANCER})( (seen|identified|found|present))?"
    rf"|({_CANCER}) free|benign|negative|neg|normal|nc|nem|bph"
    "|(high grade |hg ?)?(pin|prostatic intraepithelial neoplasia)|hyperplasia|atrophy|inflammation|prostatitis"
)
_UNGRADED = (
    "asap|atypical( small acinar proliferation| glands| focus)?|atypia|atyp|pinatyp|aip|idc( p)?|intraductal carcinoma"
    rf"|suspicious( for ({_CANCER}))?|(insufficient|inadequate)( for diagnosis)?|non ?diagnostic"
    "|(not |un)grad(e?able|ed)|cannot be graded"
)
_TISSUE = "prostat(e|ic)|tissue|glands|stroma|parenchyma|focal|chronic|acute|with|and|only"
_ASIDES = (
    r"\b(tertiary|minor|t)( gleason| pattern| grade| component| of|:)* ?[1-5]\b"
    r"|(pattern|gp) ?[45][ :=(]*[<>~]?\d+ ?%|[<>~]?\d+ ?%( (of )?(gleason )?(pattern|gp) ?[45]\b)?"
    r"|[\d.]+ ?mm\b|\d+(/| of )\d+ cores?|(no )?(perineural invasion|pni|cribriform|idc-p)( present| absent)?"
)
_FILLER = (
    r"gleason'?s?|score|sum|grade|pattern|g[sp]?|who|(adeno)?carcinoma|cancer|pca|acinar|ductal|prostat(e|ic)"
    "|with|and|of|the|in|involving|core|tissue"
)
_NUMERAL = r"(?:[0-5]|i{1,3}|iv|v)\b"
_GROUP = rf"\b(?:isup|ggg?|(?:grade ?)?group)(?:[ /:=_-]|who|grade|group|gg)*({_NUMERAL})(?! ?[-+/])"
_SCORE = r"(?<![\d+/-])([0-5]) ?[+/-] ?([0-5])(?: ?\+ ?[3-5])?(?!\d)"
_THIRD = r"([3-5]) ?\+ ?([3-5])( ?= ?\d\d?)? ?\((?!\1|\2)[3-5]\)"  # As in 3+4 (5).
_MONTH = "(jan|feb|m[aä]r|mrz|a[pv]r|ma[iy])[a-z]*"
DATE = (
    r"\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?( .*)?|\d{4}[-/.]\d\d?[-/.]\d\d?([ t].*)?"
    rf"|\d+[-/. ]*{_MONTH}[-/. \d]*|{_MONTH}[-/. ]\d+"
)


@lru_cache(1024)
def parse_gleason(cell: str) -> Grade:
    """Patterns, a sum and a grade group, in any order and number, provided that they agree."""
    if says_benign(cell):
        return BENIGN
    text = re.sub(_ASIDES, " ", re.sub(r"(?<=[\dab])/10\b", "", _plain(cell)))
    stated = [_group(numeral) for numeral in re.findall(_GROUP, text)]
    text = re.sub(_THIRD, r"\1+\2\3", re.sub(_GROUP, " ", text))
    scores = re.findall(_SCORE, text)
    text = re.sub(_SCORE, " ", text)
    numbers = re.findall(r"\d+[ab]?", text)
    rest = re.sub(rf"\d+[ab]?|(?<![a-z])({_FILLER})(?![a-z])|[\s,;:=()\[\]/_-]|\.(?!\d)", "", text)
    if rest or len(scores) > 1 or re.fullmatch(DATE, _plain(cell)) or not (stated or scores or numbers):
        raise _unreadable(cell, "a Gleason score such as 3+4, GG2 or benign")

    if scores:
        primary, secondary = map(int, scores[0])
        stated.insert(0, from_patterns(primary, secondary))
        numbers = [each for each in numbers if each not in (str(primary + secondary), str(stated[0].group))]
        if not set(numbers) <= {"7a", "7b"}:
            raise ValueError("contradicts itself. Correct the cell")
    elif not stated and len(numbers) == 1 and re.fullmatch("[1-5]", numbers[0]):
        raise ValueError(
            "could be a pattern, a score or a grade group. Write it like 3+3 or GG1, name a column of grade groups "
            "with --set labels.isup=NAME, or say what the table's codes mean with labels.codes"
        )
    if not set(numbers) <= _BY_SUM.keys():
        raise _unreadable(cell, "a Gleason score such as 3+4, GG2 or benign")
    grade, *others = stated + [_BY_SUM[each] for each in numbers]
    for other in others:
        if not (agreed := reconcile(grade, other)):
            raise ValueError("contradicts itself. Correct the cell")
        grade = agreed
    return grade


@lru_cache(1024)
def parse_isup(cell: str) -> Grade:
    text = _plain(cell)
    if found := re.fullmatch(rf"(?:grade|g)? ?({_NUMERAL})", text):
        return _group(found[1])
    if says_benign(cell) or "+" in text or re.search(_GROUP, text):
        return parse_gleason(cell)
    raise _unreadable(cell, "a grade group from 0 (benign) to 5")


@lru_cache(1024)
def parse_pattern(cell: str) -> int:
    if says_benign(cell):
        return 0
    if found := re.fullmatch(r"(?:gleason|grade|pattern|g[sp]?|[ :=_])*([0-5])", _plain(cell)):
        return int(found[1])
    raise _unreadable(cell, "a Gleason pattern from 1 to 5, or 0 for benign")


def parse_split(cell: str) -> Split:
    word = re.sub(r"[\W_]|set$", "", _plain(cell))
    if word in ("train", "training", "val", "valid", "validation"):
        return "train"
    if word in ("test", "testing", "holdout", "heldout"):
        return "test"
    raise ValueError("is not train, validation or test. Correct the cell, or --set labels.split=none")


def says_benign(cell: str) -> bool:
    return _says(_BENIGN, cell) and not says_ungraded(cell)


def says_ungraded(cell: str) -> bool:
    """A finding, such as atypia, that is neither benign nor a graded cancer."""
    return _says(_UNGRADED, cell)


@lru_cache(2048)
def _says(finding: str, cell: str) -> bool:
    text = " ".join(re.sub(r"[,;:.+/&()_-]", " ", _plain(cell)).split())
    unknown = re.sub(rf"\b({_UNGRADED}|{_BENIGN}|{_TISSUE})\b| ", "", text)
    return not unknown and bool(re.search(rf"\b({finding})\b", text))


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


def _group(numeral: str) -> Grade:
    return _BY_GROUP[_ROMAN.get(numeral) or int(numeral)]


def _plain(cell: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", cell).casefold().split())
    return re.sub(r"(?<=\d)[.,]0+(?=$| ?\+)", "", re.sub("[‐-―−]", "-", text).strip("'\"= "))


def _unreadable(cell: str, expected: str) -> ValueError:
    if re.fullmatch(rf"{DATE}|[34]\d{{4}}", _plain(cell)):
        return ValueError("is a date, which a spreadsheet makes of 3/4 or 3-4. Type the grade again, like 3+4")
    return ValueError(
        f"is not {expected}. Correct the cell, empty it to leave the row ungraded, or give its meaning in labels.codes"
    )
