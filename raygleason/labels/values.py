"""Whether a column's cells bear out its name."""

import re
from collections.abc import Callable

from raygleason.labels.names import VAGUE, meanings, words_of
from raygleason.labels.notation import DATE, parse_gleason, parse_pattern, parse_split, says_ungraded

SAMPLE = 500  # Cells that are enough to tell what a column holds.

STAGE_OR_MEASURE = r"[cpy]*t[1-4x][abc]?( ?[nmr].*)?|-?\d*[.,]\d*[1-9]\d*|.*%"
ANATOMY = (
    r".*\b(left|right|lt|rt|apex|apical|base|basal|mid|lateral|medial|anterior|posterior|zone|lobe|[ptc]z|target|roi"
    r"|lesion|prostate|prostatic|peripheral|transition|seminal|primary|metasta\w+|nodes?|bone|bladder|liver|lung"
    r"|links|rechts|gauche|droite?)\b.*"
)


def bears_out(role: str, name: str, cells: list[str]) -> bool:
    """Most cells decide, so that a single bad one is refused with its row and does not hide the column."""
    words, rank, distinct = words_of(name), meanings(name).get(role), len(set(cells))
    match role:
        case "slide" | "patient" if mostly(f"yes|no|true|false|{DATE}", cells):
            return False
        case "slide":  # "specimen" may hold the kind of specimen.
            return rank == 0 or distinct == len(cells) or not (mostly(r"\D+", cells) or are_flags(cells))
        case "patient" if words == "pt":
            return name != "pT" and not mostly(f"{STAGE_OR_MEASURE}|[0-4][abc]?", cells)
        case "patient" if words == "record id":  # Unless it repeats, it may number the slides.
            return distinct < len(cells)
        case "patient":  # "case" may be a flag, and "study id" the name of the study.
            return rank == 0 or len(cells) <= 2 or not (distinct == 1 or are_flags(cells))
        case "site":  # A "hospital id" may be the patient's.
            anatomical = "site" in words and mostly(rf"{ANATOMY}|[lr] ?([abmlp]|[ptc]z){{0,3}} ?\d{{0,2}}", cells)
            return not (anatomical or mostly(r"\D*\d{5,}\D*", cells))
        case "gleason" if rank == VAGUE:
            telling = r"\d ?\+|(?i:gg|isup|group|gleason)" + "|[6-9]" * (words in ("grade", "label"))
            return mostly_read(parse_gleason, cells) and any(re.search(telling, cell) for cell in cells)
        case "primary" | "secondary":
            return mostly_read(parse_pattern, cells) and not are_flags(cells)
        case "fold":
            return mostly(r"(fold|cv|split|[fk])?[ _-]?\d\d?([.,]0)?|(fold ?)?[a-j]", cells)
        case "split":
            return mostly_read(parse_split, cells)
    return True


def are_flags(cells: list[str]) -> bool:
    return set(map(str.casefold, cells)) <= {"0", "1", "y", "n", "yes", "no", "true", "false", "case", "control"}


def mostly(pattern: str, cells: list[str]) -> bool:
    cells = cells[:SAMPLE]
    return 2 * sum(bool(re.fullmatch(pattern, cell.casefold().replace("_", " "))) for cell in cells) > len(cells)


def mostly_read(parse: Callable[[str], object], cells: list[str]) -> bool:
    cells, unread = cells[:SAMPLE], 0
    for cell in cells:
        try:
            parse(cell)
        except ValueError:
            unread += not says_ungraded(cell)
    return 2 * unread <= len(cells)
