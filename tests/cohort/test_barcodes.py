import pytest

from raygleason.cohort.barcodes import parse_barcode


@pytest.mark.parametrize(
    ("text", "normal", "frozen"),
    [
        ("TCGA-AB-12C4", False, False),
        ("tcga-ab-12c4-01", False, False),
        ("TCGA-AB-12C4-01Z-00-DX1.0F3C-11AA.svs", False, False),
        ("TCGA-AB-12C4-01A-01-TS1.0f3c", False, True),
        ("TCGA-AB-12C4-01A-02-BSB", False, True),
        ("TCGA-AB-12C4-06A-01-MS1", False, True),
        ("TCGA-AB-12C4-11A-01-TS1", True, True),
        ("TCGA-AB-12C4-10", True, False),
        ("TCGA-AB-12C4-19Z-00-DX1", True, False),
        ("TCGA-AB-12C4-20", False, False),
    ],
)
def test_barcode(text, normal, frozen):
    barcode = parse_barcode(text)
    assert (barcode.patient, barcode.site, barcode.normal, barcode.frozen) == ("TCGA-AB-12C4", "AB", normal, frozen)


@pytest.mark.parametrize("text", ["", "TCGA-PRAD", "TCGA-AB-12C45", "12C4", "slide-TS1"])
def test_not_a_barcode(text):
    assert parse_barcode(text) is None
