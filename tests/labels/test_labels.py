import csv
import datetime
import io
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raygleason.cohort.grade import Grade
from raygleason.config.schema import LabelColumns
from raygleason.labels.reading import Label, read_labels
from raygleason.messages.errors import InputError

CLEAN = "slide,patient,gleason\n007,Zoë,3+4\n7,Zoë,4+3\n1e5,p2,benign\n"
SLIDES = ["007", "7", "1e5"]
EXPECTED = {"007": ("3+4", "Zoë"), "7": ("4+3", "Zoë"), "1e5": ("benign", "p2")}
ROWS = [line.split(",") for line in CLEAN.splitlines()]


def read(content, slides=(), split=True, **named):
    content = content.encode() if isinstance(content, str) else content
    return read_labels([("labels.csv", content)], LabelColumns(**named), slides, sevens_must_split=split)


def grades(labels):
    return {slide: label.grade and str(label.grade) for slide, label in labels.by_slide.items()}


def workbook(*sheets, edit=None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for number, rows in enumerate(sheets, 1):
        sheet = book.create_sheet(f"S{number}")
        for row in rows:
            sheet.append(row)
    if edit:
        edit(sheet)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet(columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def archive(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, text in parts.items():
            zipped.writestr(name, text)
    return file.getvalue()


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "letter case": CLEAN.replace("slide,patient,gleason", "SLIDE ID,PatientID,Gleason Score"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n") + ",,\n" * 300_000,
    "title": "Slides, Gleason scores\n\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "comment header": "#Sample Identifier,Patient Identifier,Gleason\n#STRING,STRING,STRING\n" + CLEAN,
    "repeated header": CLEAN + CLEAN,
    "totals": CLEAN + "Total,2,3\n",
    "row names of R": "slide,patient,gleason\n1,007,Zoë,3+4\n2,7,Zoë,4+3\n3,1e5,p2,benign\n",
    "xlsx": workbook([["Read me"]], [["Cohort"], [], *ROWS]),
    "xlsx, merged": workbook(ROWS, edit=lambda sheet: sheet.merge_cells("B2:B3")),
    "parquet": parquet({name: cells for name, *cells in zip(*ROWS, strict=True)} | {"boxes": [[1], [], [2, 3]]}),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_same_labels(form):
    labels = read(SAVED_AS[form], SLIDES)
    assert {slide: (str(label.grade), label.patient) for slide, label in labels.by_slide.items()} == EXPECTED
    assert (labels.without_slide, labels.has_patients) == ([], True)


@pytest.mark.parametrize(
    ("table", "named", "grade"),
    [
        ("slide,Gleason_primary,Gleason_secondary\na,3.0,4.0", {}, "3+4"),
        ("file name,Gleason 1,Gleason 2,Gleason tertiary,% Gleason 4\na.SVS,3,4,5,20", {}, "3+4"),
        ("image,ISUP grade\nscans/a.tiff,3", {}, "4+3"),
        ("image,gleason,grade group\nC:\\scans\\a.ndpi,7,3", {}, "4+3"),
        ("slide,gleason,primary pattern\na,7,4", {}, "4+3"),
        ("slide,gleason sum,gleason score\na,7,4+3", {}, "4+3"),
        ("slide_id,filename,label\na,a.svs,GG4", {}, "GG4"),
        ("id,slide,label,isup\n1,a,train,2", {}, "3+4"),
        ("patient,gleason\na,4+4", {}, "4+4"),
        ("slide,gleason\na,7\na,\na,3+4", {}, "3+4"),
        ("slide,gleason\na,N/A", {"gleason": "gleason"}, None),
        ("Schnitt;Befund\na;7b", {"slide": "schnitt", "gleason": "Befund"}, "4+3"),
        ("slide,rp_gleason,primary,secondary\na,4+4,3,3", {"gleason": "rp_gleason"}, "4+4"),
        (",gleason\na,3+3", {"slide": "column 1"}, "3+3"),
    ],
)
def test_columns_are_recognised_or_named(table, named, grade):
    assert grades(read(table, ["a"], **named)) == {"a": grade}


REFUSED = [
    ("", "is empty"),
    ("slide,gleason\n", "no rows"),
    (b"\x89PNG\r\n\x1a\n\0\0\0", "not a CSV"),
    (b"PK\x03\x04 cut short", "damaged"),
    (b"PAR1 cut short", "damaged"),
    (archive({"content.xml": ""}), "Save the table as xlsx"),
    ("what,gleason\na,3+4", "labels.slide=NAME.*'what'"),
    ("slide,Befund\na,3+4", "'Befund'.*labels.gleason=NAME"),
    ("slide,biopsy gleason,rp gleason\na,3+4,4+3", "'biopsy gleason'.*'rp gleason'.*labels.gleason"),
    ("Title\n\nslide,gleason\na,3+4\nb,7", "row 5 is a bare 7"),
    ("slide,gleason,isup\na,7,5", "row 2 is a bare 7"),
    ("slide,gleason\na,4-Mar", "row 2, column 'gleason': '4-Mar' is a date"),
    (workbook([[], [None, "slide", "gleason"], [None, "a", datetime.date(2024, 3, 4)]]), "row 3.*is a date"),
    ("slide,gleason\na,3+4\nb,3+3\na.svs,4+3", r"rows 2 and 4 give 'a' two values of its grade, 3\+4 and 4\+3"),
    ("slide,gleason\nx/a.svs,3+4\ny/a.svs,4+3", "rows 2 and 3"),
    ("slide,patient,gleason\na,p,3+4\na,q,3+4", "rows 2 and 3.*patient"),
    ("slide,patient,gleason\na,p,3+4\nb,,3+4", "no patient is given in row 3"),
    ("slide,patient,gleason\na,p,3+4\nb,ditto,3+4", "row 3.*is no id"),
    ("slide,patient,gleason\na,1.23E+11,3+4", "row 2.*rounded"),
    ("slide,gleason,mpp\na,3+4,0,25", "row 2 has more cells"),
    ("slide,gleason,mpp\na,3+4,250", "row 2.*not a scale"),
    ('slide,gleason,note\na,3+4,"open\nb,3+3,', "row 2.*quotation mark"),
    (workbook(ROWS, ROWS), "'S1' and 'S2'.*labels.sheet"),
    (CLEAN + "a,p,6\n" * 200_000, "200,000 rows"),
    (parquet({"slide": pa.nulls(200_001)}), "200,000 rows"),
    (workbook(ROWS, edit=lambda sheet: sheet.cell(150_000, 16_000, "x")), "5,000,000 cells"),
    (
        archive(
            {
                "xl/workbook.xml": "",
                "xl/sharedStrings.xml": f"<si><t>{'x' * 30_000}</t></si>",
                "xl/worksheets/sheet1.xml": '<c t="s"><v>0</v></c>' * 5000,
            }
        ),
        "bytes when unpacked",
    ),
]


@pytest.mark.parametrize(("table", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_refusals_name_the_file_and_the_cause(table, message):
    with pytest.raises(InputError, match=f"^labels.csv: .*{message}"):
        read(table, ["a"])


def test_a_named_sheet_or_column_must_exist():
    assert grades(read(workbook(ROWS, [ROWS[0], ["7", "p", "5+5"]]), ["7"], sheet="S2")) == {"7": "5+5"}
    with pytest.raises(InputError, match="sheets: 'S1'"):
        read(workbook(ROWS), sheet="other")
    with pytest.raises(InputError, match="no column is called 'centre'"):
        read(CLEAN, site="centre")


def test_a_bare_seven_is_kept_where_the_task_allows():
    assert read("slide,gleason\na,7", ["a"], split=False).by_slide["a"].grade == Grade(None)


def test_a_row_without_a_grade_still_gives_its_scale():
    labels = read("slide;Hospital;gleason;µm/px\na;Oslo;;0,25\nb;Oslo;6;", ["a", "c"])
    assert labels.by_slide == {"a": Label(None, None, "Oslo", 0.25, 2)}
    assert (labels.without_slide, labels.has_patients) == (["b"], False)
    assert "No grade: row 2." in labels.notes
    assert read("slide,mpp\na,0.5", ["a"]).by_slide["a"].mpp == 0.5


def test_ids_match_exactly_and_near_misses_are_told():
    labels = read("slide,gleason\na.1,3+3\na.2.svs,3+4\n7,4+3\nB,4+4\né,5+5", ["a.1", "a.2", "007", "b", "e\u0301"])
    assert grades(labels) == {"a.1": "3+3", "a.2": "3+4", "e\u0301": "5+5"}
    assert labels.without_slide == ["7", "B"]
    assert "'007' and '7', 'b' and 'B'" in labels.notes[-1]


def test_a_no_break_space_is_a_space():
    assert grades(read("slide,gleason\na\xa0b\xa0,3\xa0+\xa04", ["a b"])) == {"a b": "3+4"}


def test_patients_count_once_under_each_of_their_grades():
    labels = read("slide,patient,gleason\na,p,3+4\nb,p,3+4\nc,p,4+3\nd,P,4+3")
    assert labels.patients_per_grade == {"3+4": 1, "4+3": 2}
    assert labels.slides_per_grade == {"3+4": 2, "4+3": 2}
    assert "'P' and 'p'" in labels.notes[-1]


@pytest.mark.parametrize(
    "table",
    [
        "patient,gleason\nTCGA-AB-0001,3+4",
        "id,patient,gleason\n1,TCGA-AB-0001,3+4",
        "sample,gleason\nTCGA-AB-0001-01A,3+4\nTCGA-AB-0001-11,3+4",
        "slide,gleason\nTCGA-AB-0001-01Z-00-DX1,3+4\nTCGA-AB-0001-01Z-00-DX2,4+4\nTCGA-AB-0001-11A-01-TS1.F0,3+4",
    ],
)
def test_a_normal_slide_never_takes_the_tumours_grade(table):
    tumour, normal = "TCGA-AB-0001-01Z-00-DX1.0F", "TCGA-AB-0001-11A-01-TS1.F0"
    labels = read(table, [tumour, normal, "TCGA-AB-0002-01Z-00-DX1.0F"])
    assert grades(labels) == {tumour: "3+4", normal: None}
    assert (labels.by_slide[tumour].patient, labels.by_slide[tumour].site) == ("TCGA-AB-0001", "AB")


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    cohort=st.dictionaries(
        st.text('ab07é µÅд焕℃,;"()', max_size=6).map(lambda middle: f"s{middle}1"),
        st.tuples(st.integers(3, 5), st.integers(3, 5)),
        min_size=1,
    ),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    notation=st.sampled_from(["{0}+{1}", "{0} + {1} = {2}", "Gleason {2} ({0}+{1})"]),
    extension=st.sampled_from(["", ".svs"]),
    title=st.integers(0, 3),
)
def test_what_is_written_is_read(cohort, delimiter, encoding, notation, extension, title):
    rows = [["A title, with; marks"]] * title + [["Gleason", "Slide"]]
    rows += [[notation.format(*patterns, sum(patterns)), slide + extension] for slide, patterns in cohort.items()]
    csv.writer(file := io.StringIO(), delimiter=delimiter).writerows(rows)
    labels = read(file.getvalue().encode(encoding), list(cohort)).by_slide
    assert {slide: label.grade.patterns for slide, label in labels.items()} == cohort
    assert [label.row for label in labels.values()] == list(range(title + 2, len(rows) + 1))


@pytest.mark.parametrize(
    ("name", "unit", "counts"),
    [
        ("nationwidechildrens.org_clinical_patient_prad.txt", "patients", (149, 101, 500)),
        ("clinical.tsv", "patients", (83, 50, 193)),
        ("prad_tcga_clinical_data.tsv", "patients", (147, 101, 498)),
        ("PRAD_clinicalMatrix", "patients", (147, 101, 498)),
        ("train.csv", "patients", (1342, 1243, 10_616)),
        ("wsi_labels.xlsx", "slides", (22, 23, 155)),
    ],
)
def test_real_tables(data, name, unit, counts):
    labels = read((data / "tables" / name).read_bytes())
    found = getattr(labels, f"{unit}_per_grade")
    assert (found["3+4"], found["4+3"], sum(found.values())) == counts
    assert labels.has_patients == (name != "train.csv")
    assert sum("contradicts" in note for note in labels.notes) == (name == "train.csv")
    assert not any("hospital" in note for note in labels.notes)


def test_the_tcga_layouts_agree_on_the_slides_of_the_gdc_manifest(data):
    manifest = next((data / "tables").glob("gdc_manifest*")).read_text().splitlines()[1:]
    slides = [line.split("\t")[2].removesuffix(".svs") for line in manifest]
    biotab = grades(read(next((data / "tables").glob("nationwide*")).read_bytes(), slides))
    assert biotab.keys() == set(slides)
    for name, matched in [("clinical.tsv", 177), ("prad_tcga_clinical_data.tsv", 453), ("PRAD_clinicalMatrix", 453)]:
        found = grades(read((data / "tables" / name).read_bytes(), slides))
        assert len(found) == matched
        assert found.items() <= biotab.items()
