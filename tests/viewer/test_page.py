"""The viewer, in Chromium."""

import io
from urllib.parse import parse_qs, quote

import cv2
import numpy as np
import pytest
from PIL import Image

import raygleason
from raygleason.reporting.pictures import map_colours
from tests.browser import visiting
from tests.slides.files import section
from tests.viewer.conftest import HOSTILE_ID, ORIGIN

BUSY = ".leaflet-tile:not(.leaflet-tile-loaded), .leaflet-zoom-anim"


def link(viewer, slide_id, **view):
    return f"{viewer.url}#slide={quote(slide_id)}" + "".join(f"&{key}={value}" for key, value in view.items())


def settled(page):
    page.wait_for_function("busy => document.body.dataset.shown && !document.querySelector(busy)", arg=BUSY)
    return page


def view_of(page):
    page.evaluate("() => keepView()")
    return {key: float(value[0]) for key, value in parse_qs(page.url.partition("#")[2]).items() if key != "slide"}


def picture(page):
    """The map's pixels, without its controls."""
    page.evaluate(
        "() => document.querySelectorAll('#navigator, #scale, .leaflet-control').forEach(e => e.style.opacity = 0)"
    )
    return np.asarray(Image.open(io.BytesIO(settled(page).locator("#map").screenshot())).convert("RGB"))


@pytest.mark.parametrize(("slide_id", "origin"), [("plain", (0, 0)), ("bounded", ORIGIN)])
def test_the_map_lies_on_its_tissue_at_every_zoom(slide_id, origin, browser, viewer, graded):
    patches = graded.evidence().query("slide_id == @slide_id")
    colours, centre = map_colours(dict(patches)), np.add(origin, (700, 500))
    glass = np.pad(section(), [(origin[1], 0), (origin[0], 0), (0, 0)], constant_values=255)
    for zoom in (1, 0, -1, -1.6, -3):
        with visiting(browser, link(viewer, slide_id, x=centre[0], y=centre[1], z=zoom)) as visit:
            page, scale = settled(visit.page), 2.0**zoom
            page.keyboard.press("o")
            page.keyboard.press("m")
            bare = picture(page)
            corner = np.array(bare.shape[1::-1]) / 2 - centre * scale  # where level 0's corner is on the screen
            small = cv2.resize(glass, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            shift = np.column_stack([np.eye(2), corner])
            expected = cv2.warpAffine(small, shift, bare.shape[1::-1], borderValue=(255, 255, 255))
            offset, _ = cv2.phaseCorrelate(*(each[..., 1].astype(float) for each in (expected, bare)))
            assert np.abs(offset).max() < 1.5 and np.abs(expected - bare.astype(int)).mean() < 12

            page.keyboard.press("m")
            page.fill("#opacity", "1")
            painted, wanted = picture(page), bare.copy()
            for (x, y, size), colour in zip(patches[["x", "y", "size"]].to_numpy(), colours.tolist(), strict=True):
                near, far = (np.rint(corner + scale * (np.array([x, y]) + end)).astype(int) for end in (0, size))
                cv2.rectangle(wanted, near.tolist(), (far - 1).tolist(), colour, cv2.FILLED)
            wrong = (np.abs(painted - wanted.astype(int)).max(axis=2) > 3).astype(np.uint8)
            assert (painted != bare).any() and not cv2.erode(wrong, np.ones((3, 3))).any()


def test_zooming_stepping_and_hovering(browser, viewer, graded):
    patches = graded.evidence().query("slide_id == 'plain'")
    with visiting(browser, link(viewer, "plain")) as visit:
        page = settled(visit.page)
        whole = view_of(page)
        assert (
            page.text_content("#score")
            == "Gleason " + graded.predictions.set_index("slide_id")["predicted_gleason"]["plain"]
        )
        assert "never saw a benign slide" in page.inner_text("aside") and "Pattern 4 %" in page.inner_text("#facts")
        page.get_by_role("button", name="Zoom in").click()
        page.wait_for_url(lambda url: "&z=" in url and float(url.rpartition("=")[2]) > whole["z"] + 0.9)

        count, patterns = int(page.text_content("#region").split()[0]), []
        for number in range(1, count + 1):
            page.keyboard.press("n")
            said = page.text_content("#region").split()
            assert said[:3] == [str(number), "of", f"{count}:"]
            patterns.append(int(said[4][0]))
        assert patterns == sorted(patterns, reverse=True) and set(patterns) == set(patches["cluster"]) == {3, 4}

        page.keyboard.press("n")
        page.keyboard.press("f")
        view = view_of(settled(page))
        [under] = patches[(patches["x"] + 128 == view["x"]) & (patches["y"] + 128 == view["y"])].to_dict("records")
        assert view["z"] == 0 and under["cluster"] == 4 and page.text_content("#scale-text") == "50 µm · 20×"
        assert page.locator("#scale-bar").bounding_box()["width"] == 100
        page.hover("#map")
        assert f"pattern 4: {round(under['p_pattern_4'], 3):.2f}" in page.text_content("#patch")
        page.keyboard.press("w")
        assert view_of(page) == whole
        page.click("#navigator", position={"x": 40, "y": 75})
        page.wait_for_url(lambda url: float(parse_qs(url.partition("#")[2])["x"][0]) < whole["x"] - 200)


def test_links_the_list_and_back(browser, viewer):
    with visiting(browser, link(viewer, "plain", x=600, y=500, z=-0.5)) as visit:
        page = settled(visit.page)
        assert view_of(page) == {"x": 600, "y": 500, "z": -0.5}
        page.keyboard.press("k")
        page.get_by_role("heading", name="bounded").wait_for()
        assert view_of(settled(page))["x"] > ORIGIN[0] + 700
        page.go_back()
        page.get_by_role("heading", name="plain").wait_for()
        assert view_of(settled(page)) == {"x": 600, "y": 500, "z": -0.5}

        def listed(which):
            page.select_option("#which", which)
            return page.locator("#items b").all_text_contents()

        # The two labelled slides are one picture, so one of them is wrong.
        assert (
            listed("wrong") in (["plain"], ["bounded"]) and "sliver" in listed("flagged") and len(listed("unsure")) == 3
        )
        sureness = [float(each.split()[-1]) for each in page.locator("#items b + small").all_text_contents()]
        assert sureness == sorted(sureness)
        page.goto(link(viewer, "nobody"))
        page.get_by_text("no slide of the id").wait_for()


@pytest.mark.parametrize("width", [1366, 390])
def test_an_id_with_html_stays_text(width, browser, viewer):
    with visiting(browser, link(viewer, HOSTILE_ID), width) as visit:
        page = settled(visit.page)
        assert page.text_content("#name") == page.title() == HOSTILE_ID and HOSTILE_ID in page.text_content("#items")
        assert page.locator("img:not(.leaflet-tile)").count() == 0 and picture(page).std() > 10
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_failed_slide_shows_its_reason_its_tissue_and_its_mask(browser, viewer, graded):
    with visiting(browser, link(viewer, "sliver")) as visit:
        page = settled(visit.page)
        assert page.text_content("#score") == "Not graded" and "25% tissue" in page.text_content("#reason")
        assert page.locator("#layers").is_hidden() and picture(page).std() > 10
        assert page.request.get(viewer.url + page.get_attribute("#mask", "href")).body()[:2] == b"\xff\xd8"
    with visiting(browser, f"file://{graded.report}#slide=sliver") as visit:
        assert visit.page.locator("#viewer figure:visible").get_attribute("data-picture") == "mask"


def test_a_moved_slide_keeps_its_map_and_is_found_again(browser, moved):
    run, slides = moved
    with raygleason.view(run) as viewer, visiting(browser, link(viewer, "plain")) as visit:
        assert "no longer at" in settled(visit.page).text_content("#problem") and "--slides" in visit.page.text_content(
            "#problem"
        )
        assert visit.page.locator("#map canvas").count() and not visit.page.locator("img").count()
    (slides / f"{HOSTILE_ID}.svs").write_bytes((slides / "plain.svs").read_bytes())
    with raygleason.view(run, slides) as viewer, visiting(browser, link(viewer, "plain")) as visit:
        assert settled(visit.page).locator("#problem").is_hidden() and visit.page.locator("#map img").count()
        visit.page.goto(link(viewer, HOSTILE_ID))
        visit.page.get_by_text("not the one that was graded").wait_for()
        assert not visit.page.locator("img").count()
