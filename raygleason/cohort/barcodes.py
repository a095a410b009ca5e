"""TCGA barcodes, which name a patient, a sample or a slide."""

import re
from dataclasses import dataclass

_BARCODE = re.compile(
    r"(?P<patient>TCGA-(?P<site>[A-Z0-9]{2})-[A-Z0-9]{4})"
    r"(?:-(?P<sample>\d\d)[A-Z]?(?:-\d\d-(?P<section>DX|TS|BS|MS)[A-Z0-9]*)?)?"
    r"(?![A-Z0-9])"
)


@dataclass(frozen=True)
class Barcode:
    patient: str
    site: str
    normal: bool
    frozen: bool
    lineage: tuple[str, ...]
    """The slide, the sample and the patient, as far as the barcode names them, narrowest first."""


def parse_barcode(text: str) -> Barcode | None:
    """The barcode that an id or a file name starts with."""
    found = _BARCODE.match(text.strip().upper())
    if not found:
        return None
    patient, sample, section = found["patient"], found["sample"], found["section"]
    # The vial's letter is dropped: clinical tables say 01A where the diagnostic slide says 01Z.
    lineage = (section and found[0], sample and f"{patient}-{sample}", patient)
    return Barcode(
        patient=patient,
        site=found["site"],
        normal=bool(sample) and 10 <= int(sample) <= 19,
        frozen=section in ("TS", "BS", "MS"),
        lineage=tuple(filter(None, lineage)),
    )


def is_normal(text: str) -> bool:
    """Whether it starts with the barcode of a sample of normal tissue."""
    barcode = parse_barcode(text)
    return barcode is not None and barcode.normal
