"""Match slide ids, as tables write them, to slides."""

import re
from collections.abc import Sequence

from raygleason.cohort.barcodes import is_normal, parse_barcode
from raygleason.labels.cells import as_text
from raygleason.labels.label import Label, merge
from raygleason.messages.console import some

_EXTENSION = re.compile(
    r"\.(svs|tiff?|btf|tf[28]|qptiff|ndpi|mrxs|scn|vms|vmu|vsi|bif|czi|svslide|dcm|dicom|isyntax|jpe?g|png|webp|bmp"
    r"|zarr|h5|pt|npy)$",
    re.IGNORECASE,
)


def without_extension(text: str) -> str:
    """Only a slide or feature file's extension goes, so that a.1 and a.2 stay distinct."""
    return _EXTENSION.sub("", text)


def without_folder(text: str) -> str:
    return text.replace("\\", "/").rpartition("/")[2]


def loosely(text: str) -> str:
    """An id less what typing and spreadsheets change. Good for a warning, never for a match."""
    text = re.sub(r"\.0$", "", "".join(text.casefold().split()).strip("'\"="))
    return re.sub(r"(?<!\d)0+(?=\d)", "", text)


def match(by_id: dict[str, Label], slide_ids: Sequence[str]) -> tuple[dict[str, Label], set[str]]:
    """The label of each slide that has one, and the ids in the table that were used."""
    by_name: dict[str, list[str]] = {}
    by_barcode: dict[str, list[str]] = {}
    for key, label in by_id.items():
        by_name.setdefault(without_folder(key), []).append(key)
        if barcode := parse_barcode(without_folder(key)) or parse_barcode(label.patient or ""):
            by_barcode.setdefault(barcode.lineage[0], []).append(key)

    by_slide, matched = {}, set()
    for slide in slide_ids:
        barcode = parse_barcode(slide)
        keys = by_name.get(as_text(slide)) or by_name.get(without_extension(as_text(slide)))
        keys = keys or by_name.get(as_text(slide).removesuffix(".ome"))
        if barcode and not keys:
            keys = next((by_barcode[part] for part in barcode.lineage if part in by_barcode), None)
        if not keys:
            continue
        label = merge(slide, [by_id[key] for key in keys])
        if barcode and barcode.normal and not all(is_normal(without_folder(key)) for key in keys):
            label = label.blank()  # The patient's grade is that of his tumour.
        else:
            matched.update(keys)
        by_slide[slide] = label
    return by_slide, matched


def near_misses(slides: list[str], keys: list[str]) -> list[str]:
    loose = {loosely(without_folder(key)): key for key in keys} if slides else {}
    pairs = [f"{slide!r} and {key!r}" for slide in slides if (key := loose.get(loosely(as_text(slide))))]
    if not pairs:
        return []
    return [
        f"These slides and rows differ only in case, leading zeros or spaces, and are not matched: {some(pairs)}. "
        "Write each id as in its file name, in a column formatted as text."
    ]
