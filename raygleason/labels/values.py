"""Whether a column's cells bear out its name, and what the cells of an unused column look like."""

import re
from collections.abc import Callable

from raygleason.labels.names import ID_WORD, VAGUE, words_of
from raygleason.labels.notation import DATE, Ungraded, parse_gleason, parse_isup, parse_pattern, parse_split

SAMPLE = 500  # Cells that are enough to tell what a column holds.

_FLAG = "[01]|y|n|yes|no|true|false|case|control"
_STAGE = r"[cpy]*t[1-4x][abc]?( ?[nmr].*)?"
_DECIMAL = r"-?\d*[.,]\d*[1-9]\d*"
_ANATOMY = (
    r".*\b(left|right|lt|rt|apex|apical|base|basal|mid|lateral|medial|anterior|posterior|zone|lobe|[ptc]z|target|roi"
    r"|lesion|prostate|prostatic|peripheral|transition|seminal|primary|metasta\w+|nodes?|bone|bladder|liver|lung"
    r"|links|rechts|gauche|droite?)\b.*"
)
_GRADE_WORD = r"gleason|isup|\b(gs|gp|ggg?|grade|pattern|primary|secondary)\b"
_SITE_WORD = r"site|cent(er|re)|hospital|[ck]lini[ck]|institut|zentrum|source|origin|cohort|dataset|country|\blab\b"
_NO_PATIENT = (
    r"\b(age|year|date|psa|mm|cm|ml|percent|length|size|volume|cores?|block|level|section|slides?|scanner|batch|stain"
    r"|reader|pathologist|fold|split|stage|side|icd|snomed|pi ?rads|gleason|isup|grade|score)\b"
)


def bears_out(role: str, rank: int, name: str, cells: list[str]) -> bool:
    """Most cells decide, so that a single bad one is refused with its row and does not hide the column."""
    words, cells = words_of(name), cells[:SAMPLE]
    match role:
        case "slide" | "patient" if _all("yes|no|true|false", cells) or mostly(DATE, cells):
            return False
        case "slide":
            # "specimen" may hold the kind of specimen.
            return rank == 0 or len(set(cells)) == len(cells) or not _all(rf"\D+|{_FLAG}", cells)
        case "patient" if words == "pt":
            return name != "pT" and not mostly(f"{_STAGE}|[0-4][abc]?|{_DECIMAL}", cells)
        case "patient":
            # "case" may be a flag, and "study id" the name of the study.
            return rank == 0 or not (len(cells) > 2 and (_all(_FLAG, cells) or len(set(cells)) == 1))
        case "site":
            anatomical = "site" in words and mostly(rf"{_ANATOMY}|[lr] ?([abmlp]|[ptc]z){{0,3}} ?\d{{0,2}}", cells)
            return not (anatomical or mostly(r"\D*\d{5,}\D*", cells))  # A "hospital id" may be the patient's.
        case "fold":
            return mostly(r"(fold|cv|split|[fk])?[ _-]?\d\d?([.,]0)?|(fold ?)?[a-j]", cells)
        case "split":
            return _mostly_read(parse_split, cells)
        case "primary" | "secondary":
            return _mostly_read(parse_pattern, cells) and not _all(_FLAG, cells)
        case "gleason" if rank == VAGUE:
            telling = r"\d ?\+|(?i:gg|isup|group|gleason)" + "|[6-9]" * (words in ("grade", "label"))
            return _mostly_read(parse_gleason, cells) and any(re.search(telling, cell) for cell in cells)
    return True


def looks_like_grades(name: str, cells: list[str]) -> bool:
    words, cells = words_of(name), cells[:SAMPLE]
    if re.search(r"\b(mm|percent|length|tertiary)\b", words) or _all(_FLAG, cells):
        return False
    if re.search(_GRADE_WORD, words):
        return _mostly_read(parse_gleason, cells) or _mostly_read(parse_isup, cells)
    return any(re.search(r"\b[3-5] ?\+ ?[3-5]\b", each) for each in cells) and _mostly_read(parse_gleason, cells)


def looks_like_split(name: str, cells: list[str]) -> bool:
    return bool(re.search(r"\b(fold|split)\b", words_of(name))) or _mostly_read(parse_split, cells[:SAMPLE])


def looks_like_sites(name: str, cells: list[str]) -> bool:
    return bool(re.search(_SITE_WORD, words_of(name))) and bears_out("site", 1, "site", cells)


def may_be_patients(name: str, cells: list[str]) -> bool:
    """No man has a hundred slides, and no id is a measurement, a date or a stage."""
    others = rf"{DATE}|{_DECIMAL}|.*%|{_STAGE}|{_ANATOMY}"
    few = len(set(cells)) < max(2, len(cells) / 100)
    unlike = re.search(_NO_PATIENT, words_of(name)) or mostly(others, cells) or _all(_FLAG, cells)
    return not (few or unlike or looks_like_grades(name, cells) or looks_like_split(name, cells))


def surely_ids(name: str, cells: list[str]) -> bool:
    named = re.search(rf"\b{ID_WORD}$|patient", words_of(name))
    return mostly(r".*\d.*" if named else r".*([a-z].?\d{3}|\d{6}).*", cells)


def mostly(pattern: str, cells: list[str]) -> bool:
    cells = cells[:SAMPLE]
    return 2 * sum(bool(re.fullmatch(pattern, cell.casefold().replace("_", " "))) for cell in cells) > len(cells)


def _all(pattern: str, cells: list[str]) -> bool:
    return all(re.fullmatch(pattern, cell.casefold()) for cell in cells)


def _mostly_read(parse: Callable[[str], object], cells: list[str]) -> bool:
    unread = 0
    for cell in cells:
        try:
            parse(cell)
        except Ungraded:
            pass
        except ValueError:
            unread += 1
    return 2 * unread <= len(cells)
