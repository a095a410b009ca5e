"""Slide ids, as tables write them."""

import re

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
