"""Generated tables, as clinicians keep them. Rows are parted by | to keep each table short."""

import io
import re

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raygleason.config.schema import Config, LabelColumns
from raygleason.labels.reading import read_labels
from raygleason.messages.errors import InputError
from raygleason.runs.manifest import Manifest

SLIDES = list("ABCDEFGHIJ")


def read(*tables, slides=SLIDES, **named):
    files = [
        (f"t{number}.csv", table.replace("|", "\n").encode() if isinstance(table, str) else table)
        for number, table in enumerate(tables, 1)
    ]
    return read_labels(files, LabelColumns(**named), slides, sevens_must_split=True)


def told(labels, field):
    return " ".join(str(getattr(label, field) or "-") for label in labels.by_slide.values())


@pytest.mark.parametrize(
    ("table", "grades"),
    [
        ("slide,patient,gleason,patient_max_isup|A,P1,3+4,2|B,P1,,2|C,P1,,2", "3+4 - -"),
        ("slide,patient,gleason,ISUP|A,P1,3+4,2|B,P1,,2|C,P1,benign,2|D,P2,3+3,1", "3+4 - benign 3+3"),
        ("slide,patient,Gleason,GG|A,P1,4+3,3|B,P1,4+3,0|C,P1,4+3,|D,P2,3+3,1", "4+3 benign - 3+3"),
        ("slide,patient,gleason,isup|A,P1,3+4,2|B,P1,3+3,1|C,P2,,3|D,P2,,0", "3+4 3+3 4+3 benign"),
        ("slide,patient,ISUP,Gleason 4 (mm)|A,P1,1,0|B,P2,3,6", "3+3 4+3"),
        ("slide,patient,gleason,GG upgrade|A,P1,3+4,0|B,P2,,0|C,P3,,1", "3+4 - -"),
        ("slide,gleason,GG>1,GG2+,Gleason ≥7,ISUP?|A,3+4,1,1,1,1|B,,0,0,0,0", "3+4 -"),
        ("slide,Core Gleason,Gleason,ISUP|A,3+3,4+3,3|B,,4+3,3", "3+3 -"),
        ("slide,Gleason,RP Gleason,RP ISUP,Overall GG|A,3+3,4+3,3,2|B,,4+3,3,2", "3+3 -"),
        ("slide,gleason,gleason_2,Gleason (reader 2),second opinion|A,3+3,3+4,3+4,3+4|B,,4+3,4+3,4+3", "3+3 -"),
        ("slide,Biopsy Gleason,PSA,PI-RADS score,CAPRA|A,3+4,6.5,4,3|B,3+3,4.1,3,1", "3+4 3+3"),
        ("slide,gleason,primary,secondary|A,3+4,1,0|B,,0,0", "3+4 -"),
        ("slide,gleason,primary pattern,minor pattern|A,3+4,3,5", "3+4"),
        ("slide,Gleason major,Gleason minor,Worst pattern|A,3,4,4", "3+4"),
        ("slide,1st pattern,2nd pattern,3rd pattern,% pattern 4|A,4,3,5,60", "4+3"),
        ("slide,ISUP/WHO grade group (1-5),score,label|A,2,7,1|B,1,9,0", "3+4 3+3"),
        ("slide,Diagnosis,Gleason|A,Adenocarcinoma,3+4|B,Benign,|C,ASAP,|D,Adenocarcinoma,", "3+4 benign - -"),
        ('slide,Histology|A,"Adenocarcinoma, Gleason 3+4=7"|B,Benign prostatic tissue', "3+4 benign"),
        ("slide,patient,gleason,isup|A,1,3+4,2|B,1,,2|C,1,4+4,4|D,1,,4", "3+4 - 4+4 -"),
        ("slide,patient,Core result,Gleason,Core GG|A,1,Positive,4+4,2|B,1,Negative,4+4,-", "3+4 benign"),
        ("slide,primary,secondary,Biopsy Gleason|A,4,3,3+3", "4+3"),
        ("Slide ID,Gleason score|slide_id,gleason_score|A,3+4", "3+4"),
        ("slide,gleason,isup|A,ASAP,0|B,3+3,1", "- 3+3"),
        ("slide,gleason|A,2+4|B,3+4", "2+4 3+4"),
        ("Patient,Slide #,Core,Slide ID,Slides,gleason|P1,1,1,A,12,3+3|P2,1,1,B,12,3+4", "3+3 3+4"),
        ("slide id,file name,gleason|S1,A.svs,3+3|S2,B.h5,3+4|S3,x/C.pt,4+3|S4,D.npy,4+4", "3+3 3+4 4+3 4+4"),
        ("patient,specimen,biopsy,gleason|A,needle,2020-01-03,3+3|B,needle,2021-04-05,3+4", "3+3 3+4"),
    ],
)
def test_each_slide_has_its_own_grade(table, grades):
    assert told(read(table), "grade") == grades


@pytest.mark.parametrize(
    ("header", "first", "second", "patients", "sites"),
    [
        ("case_id,pT", "C1,pT2", "C2,pT3a", "C1 C1 C2", "- - -"),
        ("pT,pN", "2,0", "3a,1", "- - -", "- - -"),
        ("PT,Patient", "12.1,yes", "11.5,no", "- - -", "- - -"),
        ("patient,site", "P1,Peripheral", "P2,LTZ", "P1 P1 P2", "- - -"),
        ("Pt,age", "P01,66", "P02,66", "P01 P01 P02", "- - -"),
        ("Pt #,Patient age,Patient DOB", "1,66,1950-01-01", "2,70,1946-02-02", "1 1 2", "- - -"),
        ("Patient name,Hospital No.,Centre", "Aa,7001234,Oslo", "Bb,7005678,Bergen", "7001234 7001234 7005678", None),
        ("case,Study ID", "1,PC-1", "0,PC-2", "PC-1 PC-1 PC-2", "- - -"),
        ("patient,site", "P1,left apex", "P2,R base", "P1 P1 P2", "- - -"),
        ("patient,Site", "P1,LA", "P2,RM", "P1 P1 P2", "- - -"),
        ("patient,site,hospital,provider", "P1,Right_PZ,North,Dr X", "P2,TZ,South,Dr Y", None, "North North South"),
        ("record_id,redcap_data_access_group", "1,leeds", "2,york", "1 1 2", "leeds leeds york"),
        ("Participant,Location,Referring hospital", "P1,apex,North", "P2,mid,South", "P1 P1 P2", "North North South"),
        ("Donor ID,Primary site,Collection site", "D1,Prostate,North", "D2,Prostate,South", None, "North North South"),
        ("nhs_number,trust", "4857773401,North", "4857773402,South", None, "North North South"),
        ("patient,site,Biopsy site", "P1,North,apex", "P2,South,base", None, "North North South"),
    ],
)
def test_patients_and_sites(header, first, second, patients, sites):
    labels = read(f"slide,gleason,{header}|A,3+4,{first}|B,3+4,{first}|C,4+3,{second}")
    assert patients is None or told(labels, "patient") == patients
    assert sites is None or told(labels, "site") == sites


BY_SITE = "slide,patient,site,gleason|A,1,North,3+4|B,2,North,4+3|C,1,South,3+3|D,2,South,4+4"
CODED = "slide,primary,secondary|A,1,2|B,0,0|C,3,2"
CODES = {"0": "benign", "1": "3", "2": "4", "3": "5"}


@pytest.mark.parametrize(
    ("table", "message", "answer", "field", "expected"),
    [
        (
            BY_SITE,
            "more than one site.*ids_per_site",
            {"ids_per_site": True},
            "patient",
            "North/1 North/2 South/1 South/2",
        ),
        (BY_SITE, "labels.site=none", {"site": "none"}, "patient", "1 2 1 2"),
        (CODED, "rows 2, 4 look like class codes.*labels.codes", {"codes": CODES}, "grade", "3+4 benign 5+4"),
        ("slide,gleason|A,1+2|B,0+0", "class codes", {"codes": CODES}, "grade", "3+4 benign"),
        ("slide,gleason|A,2+3", "class codes", {"codes": {"2": "2"}}, "grade", "2+3"),
        ("slide,gleason|A,1.0|B,99", "labels.codes", {"codes": {"1": "3+3", "99": "NA"}}, "grade", "3+3 -"),
        ("slide,patient,RP Gleason|A,P1,4+3", "'RP Gleason'", {"gleason": "RP Gleason"}, "grade", "4+3"),
        ("slide,patient,max ISUP|A,P1,3", "'max ISUP'.*labels.gleason=none", {"gleason": "none"}, "grade", "-"),
        ("slide,Bx GG,RP GG|A,2,3", "'Bx GG', 'RP GG'", {"isup": "Bx GG"}, "grade", "3+4"),
        ("slide,Gleason,Bx Gleason|A,4+3,3+4", "could each be", {"gleason": "Gleason"}, "grade", "4+3"),
        ("slide,Gleason 1,Gleason 2|A,3+4,4+3", "'Gleason 1', 'Gleason 2'", {"gleason": "Gleason 1"}, "grade", "3+4"),
        ("slide,grade|A,3|B,0", "labels.isup", {"isup": "grade"}, "grade", "4+3 benign"),
        ("slide,gleason,Tumour %|A,3+4,5|B,3+4,0", "no tumour in row 3", {"gleason": "gleason"}, "grade", "3+4 3+4"),
        (
            "slide,gleason,isup|A,3+4,0",
            "contradicts the other grade columns in row 2",
            {"isup": "isup"},
            "grade",
            "benign",
        ),
        ("slide,score|A,8|B,9", "labels.gleason=NAME", {"gleason": "score"}, "grade", "GG4 GG5"),
        ("slide,label|A,1|B,0", "labels.gleason=NAME", {"isup": "label"}, "grade", "3+3 benign"),
        ("slide,gleason,isup|A,3+3,2|B,3+4,3|C,,4", "another specimen", {"isup": "none"}, "grade", "3+3 3+4 -"),
        ("slide,gleason,diagnosis|A,3+4,benign", "no tumour in row 2", {"gleason": "gleason"}, "grade", "3+4"),
        (
            "slide,Proband,gleason|A,X001,6|B,X001,6|C,X002,6",
            "'Proband'",
            {"patient": "Proband"},
            "patient",
            "X001 X001 X002",
        ),
        ("slide,Lab no,gleason|A,1,6|B,1,6|C,2,6", "'Lab no'.*patient=none", {"patient": "none"}, "patient", "- - -"),
        (
            "slide,Hospital ID,gleason|A,700123,6|B,700123,6|C,700456,6",
            "'Hospital ID'",
            {"patient": "none"},
            "site",
            "- - -",
        ),
        (
            "Glas,patient,core,gleason|A,P1,1,6|B,P1,2,6|C,P2,1,6",
            "numbers within a patient",
            {"slide": "Glas"},
            "patient",
            "P1 P1 P2",
        ),
    ],
)
def test_a_doubt_is_a_question_whose_answer_works(table, message, answer, field, expected):
    with pytest.raises(InputError, match=message):
        read(table)
    assert told(read(table, **answer), field) == expected


@pytest.mark.parametrize(
    ("table", "note"),
    [
        ("slide,Mann,PSA,gleason|A,1,4.5,6|B,1,4.5,6|C,2,7.1,6", "repeat: 'Mann'. If one is the patient"),
        ("slide,Proband,gleason|A,L1,6|B,L1,6|C,L2,6", "repeat: 'Proband'"),
        ("slide,patient,Origin,gleason|A,1,North,6|B,1,South,6", "'Origin'.*ids_per_site"),
        ("slide,Treating centre,gleason|A,North,6|B,South,6", "as the hospital: 'Treating centre'"),
        ("slide,gleason,ISUP|A,3+4,2|B,,2", "'ISUP' alone.*row 3"),
        ("slide,Initials,gleason|A,JS,6|B,JS,6|C,TK,6", "repeat: 'Initials'"),
        ("slide,case,CHI no,gleason|A,C1,101,6|B,C2,101,6|C,C3,102,6", "repeat: 'CHI no'"),
        ("slide,gleason,RP Gleason|A,6,3+4", "look like grades: 'RP Gleason'"),
        ("slide,gleason,cohort|A,6,training|B,6,test", "or a split: 'cohort'"),
        ("slide,patient,Befund|A,P1,x", "labels.gleason=NAME.*'Befund'"),
        ("slide,gleason|A,6|J,ASAP", r"without a grade: row 3 \(J\)"),
        (
            "slide,patient,site,gleason|A,1,X,6|B,2,X,6|C,3,X,6|D,3,Y,6|E,4,Y,6|F,5,Y,6",
            "Each counts as one man.*'3'.*ids_per_site",
        ),
    ],
)
def test_what_is_left_aside_is_told(table, note):
    assert any(re.search(note, each) for each in read(table).notes)


def test_an_anatomical_site_does_not_block_a_slide_of_several_cores():
    labels = read("slide,patient,site,gleason|A,P1,left apex,3+4|A,P1,left base,3+4|B,P1,right base,4+3")
    assert (told(labels, "grade"), told(labels, "site")) == ("3+4 4+3", "- -")


def test_a_record_id_that_never_repeats_is_no_patient():
    assert not read("record_id,slide,gleason|1,A,3+4|2,B,4+3").has_patients


def test_codes_do_not_touch_a_grade_group_beside_them():
    assert told(read("slide,primary,secondary,isup|A,1,2,2|B,,,1", codes=CODES), "grade") == "3+4 3+3"


def test_folds_and_splits():
    labels = read("slide,gleason,CV fold,Set|A,6,0,Training|B,6,1.0,val|C,6,,hold-out|D,6,1,")
    assert (told(labels, "fold"), told(labels, "split")) == ("0 1 - 1", "train train test -")
    assert "Validation rows count as training rows: row 3 (B)." in labels.notes
    labels = read("slide,gleason,tissue fold,fold,set|A,6,1,yes,TMA|B,6,0,no,biopsy")
    assert (told(labels, "fold"), told(labels, "split")) == ("- -", "- -")
    assert told(read("slide,gleason,batch|A,6,x|B,6,y", fold="batch"), "fold") == "x y"
    with pytest.raises(InputError, match=r"row 4.*'extern' is not train"):
        read("slide,gleason,split|A,6,train|B,6,test|C,6,extern")


CLINICAL = "PATIENT,gleason,split|P1,3+4,train|P2,4+3,test|P3,4+4,train"
FILES = "PATIENT,FILENAME|P1,A.h5|P1,B.h5|P2,C.h5"


@pytest.mark.parametrize("tables", [(CLINICAL, FILES), (FILES, CLINICAL)])
def test_a_table_of_patients_joins_one_of_slides(tables, tmp_path):
    for number, table in enumerate(tables):
        (tmp_path / f"{number}.csv").write_text(table.replace("|", "\n"))
    manifest = Manifest.of("ABC")
    manifest.identify([tmp_path / "0.csv", str(tmp_path / "1.csv")], Config())
    assert [(str(each.grade), each.patient_id, each.split, each.row) for each in manifest.usable] == [
        ("3+4", "P1", "train", 2),
        ("3+4", "P1", "train", 3),
        ("4+3", "P2", "test", 4),
    ]
    assert manifest.labels.without_slide == ["patient P3"]
    assert manifest.labels.slides_per_grade == {"3+4": 2, "4+3": 1, "4+4": 1}
    assert not {"fold", "split", "row"} & set(manifest.table())


def test_joins():
    labels = read(
        "slide,Befund|x/A.svs,3+3|B,4+3", "patient,centre|P1,Oslo|P2,Bern", "file,patient|A,P1|B,P2", gleason="Befund"
    )
    assert (told(labels, "grade"), told(labels, "site")) == ("3+3 4+3", "Oslo Bern")
    assert told(read(CLINICAL, "slide,patient,gleason|A,P1,3+4|B,P1,"), "grade") == "3+4 -"
    assert told(read(CLINICAL, "slide,patient,diagnosis|A,P1,cancer|B,P1,benign"), "grade") == "3+4 -"
    assert told(read("patient,gleason|1,3+3|2,4+4", "slide,patient|1,2", slides=["1"]), "grade") == "4+4"
    slides = ["TCGA-AB-0001-01Z-00-DX1.0F", "TCGA-AB-0001-11A-01-TS1.0F"]
    labels = read(
        "sample,gleason|TCGA-AB-0001-01,3+4", "|".join(["slide,fold", *(f"{s},1" for s in slides)]), slides=slides
    )
    assert (told(labels, "grade"), told(labels, "fold")) == ("3+4 -", "1 1")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("slide,patient,gleason|A,P2,3+3", "rows 2 of t2.csv and 3 of t1.csv give 'A' two values of its grade"),
        ("patient,split|P1,test", "rows 2 of t1.csv and 2 of t2.csv.*split"),
        ("slide,patient|A,Q1", "no slide or patient id in common"),
        ("slide,mpp|P1,0.5", "no slide or patient id in common"),
    ],
)
def test_tables_that_do_not_fit_are_refused(other, message):
    with pytest.raises(InputError, match=message):
        read(CLINICAL, other)


def test_case_numbers_are_not_joined_to_patient_numbers():
    tables = "case,gleason|1,3+3|2,4+4", "slide,patient,case|A,1,2|B,2,1"
    with pytest.raises(InputError, match=r"labels\.patient=case"):
        read(*tables)
    assert told(read(*tables, patient="case"), "grade") == "4+4 3+3"


@pytest.mark.parametrize("column", [1, 16_384])
def test_a_space_in_a_sheets_last_row_is_not_a_row(column):
    book = openpyxl.Workbook()
    book.active.append(["slide", "gleason"])
    book.active.append(["A", "3+4"])
    book.active.cell(2**20, column, " ")
    book.save(file := io.BytesIO())
    assert told(read(file.getvalue()), "grade") == "3+4"


def test_real_class_codes(data):
    table = (data / "tables" / "ZT80_gleason_scores.csv").read_bytes()
    named = {"primary": "patho1_class_primary", "secondary": "patho1_class_secondary"}
    with pytest.raises(InputError, match="class codes"):
        read(table, **named)
    counts = read(table, **named, codes=CODES).slides_per_grade
    assert [counts[grade] for grade in ("benign", "3+3", "3+4", "4+3", "4+4", "5+5")] == [12, 79, 28, 23, 80, 12]


def test_the_wording_of_reports(data):
    labels = read((data / "cases" / "report-wording.csv").read_bytes())
    assert told(labels, "grade") == "3+4 4+3 3+4 4+3 4+3 3+4 benign benign benign -"


OWN = {"slide": ["A", "B", "C"], "case": ["C1", "C1", "C2"], "Gleason": ["3+4", "", "4+3"]}
LOOK_ALIKES = {
    "pT": ["pT2", "pT3a", "pT2"],
    "RP Gleason": ["4+4", "4+4", "5+4"],
    "Max ISUP": ["2", "2", "5"],
    "Gleason 4 (mm)": ["6", "0", "8"],
    "GG upgrade": ["1", "1", "0"],
    "Site": ["left apex", "right mid", "left apex"],
    "Gleason reader 2": ["4+3", "3+3", "4+4"],
    "PSA": ["7", "7", "9"],
    "Biopsy date": ["2021-03-04", "2021-03-04", "2022-01-02"],
    "Core": ["1", "2", "1"],
    "Label": ["1", "0", "1"],
}


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.sets(st.sampled_from(list(LOOK_ALIKES))).flatmap(lambda names: st.permutations([*sorted(names), *OWN])))
def test_look_alike_columns_change_nothing_in_any_order(names):
    rows = zip(*((LOOK_ALIKES | OWN)[name] for name in names), strict=True)
    labels = read("|".join(map(",".join, [names, *rows])))
    assert [told(labels, field) for field in ("grade", "patient", "site")] == ["3+4 - 4+3", "C1 C1 C2", "- - -"]
