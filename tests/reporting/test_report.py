import csv
import io
import json
import re
import subprocess
import sys

import numpy as np
import pytest

from raygleason.messages.errors import InputError
from raygleason.reporting.figures import reliability
from raygleason.reporting.report import write_report
from raygleason.runs.folder import RunFolder
from raygleason.runs.manifest import SlideRecord
from tests.browser import visiting
from tests.reporting.runs import GRADES, HOSTILE, NAMES, make_run, words

ALL_PICTURES = ["evidence", "telling", "clusters", "mask", "blue-ratio"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("a run #1")
    write_report(make_run(path, aside=[SlideRecord("broken", "failed", "It is cut short.")]))
    return path / "report.html"


def column(page, title):
    place = page.locator("#slide-table th").all_inner_texts().index(title) + 1
    return page.locator(f"#slide-table td:nth-child({place})").all_text_contents()


def open_slide(page, name):
    """The pictures that load."""
    page.locator("#slide-table").get_by_role("link", name=name, exact=True).click()
    page.locator("#viewer[open]").wait_for()
    assert page.text_content("#viewer-name") == name
    script = "images => Promise.all(images.map(image => image.decode().then(() => image.src)))"
    return [url.rpartition("/")[2].removesuffix(".jpg") for url in page.locator("#viewer img").evaluate_all(script)]


def close_slide(page):
    page.keyboard.press("Escape")
    page.wait_for_url(re.compile("#slide=$"))


def test_the_page_opens_with_its_figures_and_no_other_file(browser, report):
    with visiting(browser, report) as visit:
        widths = visit.page.locator(".figures img").evaluate_all("images => images.map(image => image.naturalWidth)")
        assert len(widths) == 4 and all(widths)
        assert [url for url in visit.requests if not url.startswith("data:")] == [report.as_uri()]
        for link in visit.page.locator("a[href]:not([href^='#'])").all():
            assert (report.parent / link.get_attribute("href")).is_file()


def test_numbers_sort_as_numbers_and_blanks_go_last(browser, report):
    with visiting(browser, report) as visit:
        page = visit.page
        for descending in (False, True):
            page.get_by_role("button", name="Patches").click()
            counts = list(map(int, column(page, "Patches")))
            assert counts == sorted(counts, reverse=descending)
        for descending in (False, True):
            page.get_by_role("button", name="p(4+3)").click()
            cells = column(page, "p(4+3)")
            assert cells == sorted(filter(None, cells), key=float, reverse=descending) + [""] * 9
        page.get_by_role("button", name="Slide", exact=True).click()
        assert column(page, "Slide") == ["broken", *NAMES]


def test_the_filter_narrows_the_table(browser, report):
    with visiting(browser, report) as visit:
        visit.page.fill("#filter", "FAILED")
        assert column(visit.page, "Slide") == ["broken"]


@pytest.mark.parametrize(
    ("name", "pictures"), [("slide-0", ALL_PICTURES), ("slide-2", ["mask", "blue-ratio"]), ("broken", [])]
)
def test_a_slide_leads_to_its_pictures(browser, report, name, pictures):
    with visiting(browser, report) as visit:
        assert open_slide(visit.page, name) == pictures
        assert visit.page.locator("#viewer figure:visible").count() == len(pictures)
        close_slide(visit.page)
        assert open_slide(visit.page, name) == pictures


def test_an_open_slide_turns_to_the_next_and_survives_a_reload(browser, report):
    with visiting(browser, report) as visit:
        open_slide(visit.page, "slide-0")
        visit.page.keyboard.press("ArrowRight")
        visit.page.get_by_role("heading", name="slide-1").wait_for()
        visit.page.wait_for_function("() => [...document.images].every(image => image.complete)")
        visit.page.reload()
        visit.page.get_by_role("heading", name="slide-1").wait_for()


def test_hostile_names_stay_text(browser, tmp_path):
    aside = [SlideRecord(f"{name} too", "skipped", name) for name in HOSTILE]
    folder = make_run(tmp_path, HOSTILE, grades=GRADES[:2], aside=aside)
    folder.update(encoder=HOSTILE[0])
    write_report(folder)
    with visiting(browser, tmp_path / "report.html") as visit:
        page = visit.page
        assert column(page, "Slide")[:6] == column(page, "Patient")[:6] == column(page, "Site")[:6] == HOSTILE
        assert sorted(page.locator("#by-site tbody th").all_text_contents()) == sorted(HOSTILE)
        assert sorted(page.locator("#remarks li").all_text_contents()) == sorted(each.slide_id for each in aside)
        assert HOSTILE[0] in page.inner_text(".notes") and HOSTILE[0] in page.inner_text("#methods")
        assert (page.locator("img").count(), page.locator("script").count()) == (4, 2)
        for name in HOSTILE:
            assert open_slide(page, name) == ALL_PICTURES
            close_slide(page)
    rows = list(csv.DictReader(io.StringIO((folder.root / "predictions.csv").read().decode("utf-8-sig"))))
    for name in ("slide_id", "patient_id", "site"):
        assert [row[name] for row in rows] == ["'=1+1" if each == "=1+1" else each for each in HOSTILE]


def test_a_long_table_comes_in_parts_and_sorts_as_a_whole(browser, tmp_path):
    write_report(make_run(tmp_path, [f"s{number}" for number in range(600)], kind="prediction", grades=None))
    with visiting(browser, tmp_path / "report.html") as visit:
        visit.page.locator("#slide-table th", has_text="Patches").dblclick()
        shown = column(visit.page, "Slide")
        assert (shown[0], len(shown)) == ("s599", 500)
        visit.page.click("#more")
        assert len(column(visit.page, "Slide")) == 600


@pytest.mark.parametrize(
    ("run", "said", "unsaid"),
    [
        (
            {},
            ["presumes a Gleason score of 7", "not diagnosis", "by patient", "mean degree 4.3", "12.5% of patches"],
            ["straddle", "generated", "optimistic"],
        ),
        ({"patients": False}, ["Folds are by slide", "resamples of slides"], ["by patient"]),
        ({"names": [f"generated-{name}" for name in NAMES]}, ["These slides are generated"], []),
        ({"embedded": False}, ["imported from files"], ["Reinhard", "were cut"]),
        (
            {"settings": {"task": "isup", "cv.paper_protocol": True}},
            ["Kappa", "against the rest", "(optimistic)", "proportional-odds"],
            ["presumes", "Platt"],
        ),
        (
            {"settings": {"finetune.epochs": 3, "graph.edges": "threshold", "model.skip_weight": 0.0}},
            ["tuned for 3 epochs", "under 0.4 times"],
            ["not tuned", "nearest", "of the final score"],
        ),
        (
            {"settings": {"model.diffpool": False, "train.members": 1, "graph.components": 0}},
            ["a mean over patches", "one network for 30 epochs"],
            ["DiffPool to", "ensemble", "principal"],
        ),
        (
            {"kind": "prediction", "grades": None},
            ["24 slides graded", "Flagged: 1 of 24"],
            ["AUC", "epochs", "cross-validation"],
        ),
        (
            {"kind": "prediction", "seen": 3},
            ["External validation on 14 slides", "Seen in training: 3 of 24"],
            ["Learning curves", "epochs", "lead"],
        ),
        ({"kind": "prediction", "grades": GRADES[:1]}, ["There is no AUC"], ["ROC"]),
        (
            {
                "aside": [
                    SlideRecord("a", "failed", "Cut short."),
                    SlideRecord("b", "skipped", "Frozen.", damaged_tiles=2),
                ]
            },
            ["Failed Cut short. a", "Skipped Frozen. b", "2 damaged tiles in 1 slide", "A note on slide-0."],
            [],
        ),
    ],
)
def test_the_report_says_what_is_true_of_its_run(tmp_path, run, said, unsaid):
    text = words(make_run(tmp_path, **run))
    assert [phrase for phrase in said if phrase not in text] == []
    assert [phrase for phrase in unsaid if phrase in text] == []


@pytest.mark.parametrize(("encoder", "said"), [("phikon_v2", True), ("phikon-recipe2", True), ("uni_v1", False)])
def test_the_report_says_when_the_encoder_was_pretrained_on_tcga(encoder, said, tmp_path):
    folder = make_run(tmp_path, kind="prediction", grades=None)
    folder.update(encoder=encoder)
    assert ("was pretrained on TCGA" in words(folder)) == said


def test_the_headline_and_the_paired_lead_are_those_of_the_metrics(report):
    metrics = json.loads((report.parent / "metrics.json").read_text())
    text = words(RunFolder.existing(report.parent)).replace("−", "-")
    lead = metrics["baselines"]["logistic"]["auc_lead"]
    assert "AUC {:.3f} {:.3f} to {:.3f}".format(metrics["auc"], *metrics["ci"]["auc"]) in text
    assert "{:+.3f} {:.3f} to {:.3f}".format(lead["value"], *lead["ci"]) in text


def test_a_folder_of_embeddings_has_a_report(tmp_path):
    folder = make_run(tmp_path)
    folder.archive_results()
    folder.write_table("slides", folder.read_table("slides").drop(columns="explanations"))
    text = words(folder)
    assert "24 slides embedded" in text and "predictions.csv" not in text


@pytest.mark.parametrize(
    ("kind", "missing"),
    [("training", "slides.parquet"), ("training", "metrics.json"), ("prediction", "predictions.parquet")],
)
def test_an_unfinished_folder_is_refused(tmp_path, kind, missing):
    folder = make_run(tmp_path, kind=kind)
    (folder.root / missing).remove()
    with pytest.raises(InputError, match=missing):
        write_report(folder)


def test_writing_again_gives_the_same_bytes(report):
    files = [report, *sorted(report.parent.glob("figures/*"))]
    before = [file.read_bytes() for file in files]
    write_report(RunFolder.existing(report.parent))
    assert len(files) == 9 and [file.read_bytes() for file in files] == before


@pytest.mark.parametrize(("grades", "modules"), [(None, ["matplotlib", "sklearn"]), (GRADES, ["matplotlib.pyplot"])])
def test_what_is_not_needed_is_not_imported(tmp_path, grades, modules):
    make_run(tmp_path, kind="prediction", grades=grades)
    code = "import sys, raygleason; raygleason.report(sys.argv[1]); assert not sys.modules.keys() & sys.argv[2:]"
    subprocess.run([sys.executable, "-c", code, tmp_path, *modules], check=True)


def test_reliability_bins_hold_both_ends_and_have_wilsons_interval():
    bins = reliability(np.array([False] * 10 + [True] * 10), np.array([0.0] * 10 + [1.0] * 10))
    assert bins.to_numpy() == pytest.approx(np.array([[0, 0, 0, 0.2775], [1, 1, 0.7225, 1]]), abs=1e-4)
