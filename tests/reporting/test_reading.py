"""The report as a pathologist reads it: its verdict, its lists, its pictures, and on paper."""

import io

import numpy as np
import pytest
from pypdf import PdfReader

from raygleason.cohort.grade import Grade
from raygleason.reporting import maps
from raygleason.reporting.report import write_report
from raygleason.reporting.verdict import verdict
from raygleason.runs.manifest import SlideRecord
from tests.browser import visiting
from tests.reporting.runs import make_run, words

LONG = [f"TCGA-EJ-{number:04}-01Z-00-DX1.577d603f-8bab-4fa5-801b-d7e999edca25" for number in range(800)]
ISUP = {"settings": {"task": "isup"}, "grades": [Grade(0), Grade(1, (3, 3)), Grade(2, (3, 4)), Grade(4, (4, 4))]}


def metrics_of(key, value, bounds, theirs, lead):
    baselines = {"ridge": {key: theirs, f"{key}_lead": {"ci": lead}}, "majority": {key: 0}}
    cohort = {"classes": ["low", "high"], "n_patients": 80, "folds": [0, 1], "grouping": "patient", "accuracy": 0.7}
    return cohort | {key: value, "ci": {key: bounds}, "baselines": baselines}


@pytest.mark.parametrize(
    ("given", "said", "warnings"),
    [
        (("auc", 0.93, [0.88, 0.97], 0.8, [0.05, 0.2]), ["very well", "0.88 to 0.97", "No: the best", "unlikely"], 0),
        (
            ("auc", 0.58, [0.45, 0.7], 0.6, [-0.1, 0.1]),
            ["no better than chance", "includes chance", "may be chance"],
            3,
        ),
        (
            ("kappa", 0.5, [0.3, 0.7], 0.635, [-0.2, -0.1]),
            ["moderate", "Yes: Ridge regression is ahead by 0.135 in kappa"],
            1,
        ),
    ],
)
def test_the_verdict(given, said, warnings):
    answers = verdict(metrics_of(*given))
    text = " ".join(f"{each.statement} {each.detail}" for each in answers)
    assert all(phrase in text for phrase in said) and sum(each.is_warning for each in answers) == warnings


def test_the_page_opens_with_the_verdict_and_the_methods_are_whole(tmp_path):
    text = words(make_run(tmp_path / "isup", **ISUP))
    assert text.index("How good is it?") < text.index("Did a simpler model beat it?") < text.index("Our lead in kappa")
    folder = make_run(tmp_path / "low-high", settings={"task": "low-high"})
    folder.update(weights="timm/resnet34 at revision abc", version="9.9")
    assert all(each in words(folder) for each in ("7 or less", "raygleason 9.9", "doi:10.5220", "at revision abc"))


def test_the_lists_and_a_slides_own_page(browser, tmp_path):
    folder = make_run(
        tmp_path, LONG[:40], kind="prediction", aside=[SlideRecord("broken", "failed", "Cut short.")], **ISUP
    )
    write_report(folder)
    table = folder.read_table("predictions")
    sureness = [getattr(row, f"p_{row.predicted}") for row in table.itertuples()]
    with visiting(browser, tmp_path / "report.html", width=390) as visit:
        page = visit.page

        def listed():
            return page.locator("#slide-table td:first-child").all_text_contents()

        for which, expected in {
            "wrong": table["slide_id"][table["label"] != table["predicted"]],
            "flagged": [LONG[1], "broken"],
            "unsure": table["slide_id"][np.argsort(np.round(sureness, 4), kind="stable")],
        }.items():
            page.select_option("#which", which)
            assert listed() == list(expected)
        assert page.evaluate("document.documentElement.scrollWidth") == 390

        page.fill("#filter", "EJ-001")
        before = listed()
        page.goto((tmp_path / "figures/roc.png").as_uri())
        page.go_back()
        page.wait_for_function("() => document.querySelector('#shown').textContent === 'Showing 10 of 41'")
        assert listed() == before

        page.locator("#slide-table a").first.click()
        page.locator("#viewer figcaption:visible").last.scroll_into_view_if_needed()
        page.keyboard.press("ArrowRight")
        page.get_by_role("heading", name=before[1]).wait_for()
        name = page.locator("#viewer-name").bounding_box()
        assert 0 < name["y"] < 60 and name["height"] < 45
        assert page.locator("#probabilities td:first-child").all_text_contents()[:2] == ["benign", "GG1"]
        assert all(each in page.inner_text("#viewer") for each in ("median class", "not diagnosis", "Flagged: 1 of 40"))


def printed(page):
    """Each page's width, and its pieces of text with their place and size in points."""
    pages = []
    for sheet in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages:
        pieces = []

        def keep(text, outer, inner, font, size, pieces=pieces):
            pieces.extend(
                [(text, inner[4] * outer[0] + outer[4], abs(size * inner[0] * outer[0]))] * bool(text.strip())
            )

        pages.append((float(sheet.mediabox.width), sheet.extract_text(visitor_text=keep), pieces))
    return pages


def test_a_printed_report_has_every_row_and_column_under_its_headings(browser, tmp_path):
    names = [f"core-{number:03}-of-a-long-name" for number in range(520)]
    write_report(make_run(tmp_path, names, kind="prediction", **ISUP))
    with visiting(browser, tmp_path / "report.html") as visit:
        pages = printed(visit.page)
        of_table = [text for _, text, _ in pages if "misgraded" in text]
        assert len(of_table) > 5 and all("Sureness" in text and "Remarks" in text for text in of_table)
        assert all(name[:9] in "".join(of_table) for name in names)
        assert min(size for _, _, pieces in pages[2:] for _, _, size in pieces) > 7.5
        assert all(x < width - 40 for width, _, pieces in pages for text, x, _ in pieces if "misgraded" in text)
        visit.page.locator("#slide-table a").first.click()
        [(_, text, _), *_] = printed(visit.page)
        assert names[0] in text and "not diagnosis" in text and "Cohort" not in text


@pytest.mark.parametrize("evidence", [[3, 1, -2], [-1, -2, -3], [1, 2, 3, 4, 5], [0.0]])
def test_a_close_up_is_in_the_row_that_it_speaks_for_and_in_no_other(evidence):
    evidence = np.array(evidence, float)
    rows = [[each.patch for each in row] for row in maps.evidence_close_ups(evidence, np.ones(len(evidence), bool))]
    assert [set(np.sign(evidence[row])) for row in rows] == [{side} for side in (1, -1) if side in np.sign(evidence)]


@pytest.mark.parametrize("upright", [False, True])
def test_a_cores_map_is_large_marks_its_close_ups_and_has_a_true_scale_bar(upright):
    xy = np.array([(x, y) for x in range(20) for y in range(2)])[:, :: -1 if upright else 1] * 512 + 40_000
    colours = np.where(np.arange(40)[:, None] == 6, (255, 0, 0), (255, 255, 255))
    canvas = maps.tissue_canvas(xy, 512, None)
    pixels = maps.draw_map(canvas, xy, 512, colours, [6], mpp=0.5).astype(int)
    assert pixels.shape[1] >= 1800 > 4 * len(pixels)
    red, black = np.argwhere(pixels[..., 0] - pixels[..., 1] > 50), np.argwhere(pixels[:-34].max(axis=2) == 0)
    assert np.abs(red.min(axis=0) - black.min(axis=0)).max() <= 4 >= np.abs(red.max(axis=0) - black.max(axis=0)).max()
    assert np.argmax(pixels[-16, 12:].max(axis=1) > 0) == round(1000 / 0.5 * canvas.scale)  # 1 mm
