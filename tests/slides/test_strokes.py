"""Pen that colour alone does not give away, and ink that is too thin to cost a patch."""

import cv2
import numpy as np
import pytest
import tifffile

from raygleason.slides.overview import read_overview
from raygleason.slides.tissue import MASK_MPP, find_tissue
from tests.slides.files import corners, opened, patches_of, tissue
from tests.slides.test_tissue import GLASS, LYMPHOID, PENS, read_picture

PURPLE, PINK = (110, 40, 160), (225, 50, 100)


def rough(shape, colour=(228, 165, 200), other=(160, 110, 180)):
    """Tissue at the mask's scale, with glands of about 50 µm."""
    mix = cv2.resize(np.random.default_rng(0).random((shape[0] // 5, shape[1] // 5)), shape[::-1])[..., None]
    return (mix * colour + (1 - mix) * other).astype(np.uint8)


def beside_glass(section):
    return np.pad(section, [(0, 0), (0, 280), (0, 0)], constant_values=GLASS)


def with_streaky_stroke(image, colour, strength, end, seed=0):
    stroke = cv2.line(np.zeros(image.shape[:2], np.uint8), (50, 100), (end, 160), 1, 46)
    y, x = np.indices(stroke.shape)
    streaks = np.repeat(np.random.default_rng(seed).uniform(0.5, 1.5, 400), 4)[y - x * 60 // (end - 50) + 400]
    cover = cv2.GaussianBlur(stroke * streaks, (0, 0), 2)[..., None]
    return (image * (np.array(colour) / 255) ** (cover * strength)).astype(np.uint8), stroke > 0


def assert_left_out(image, stroke):
    found = find_tissue(image, MASK_MPP).tissue
    assert found[stroke].mean() < 0.02
    assert found[220:300, :300].mean() > 0.97


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("pen", ["red", "black"])
def test_a_translucent_streaky_stroke_on_tissue_alone_is_left_out(pen, seed):
    assert_left_out(*with_streaky_stroke(beside_glass(rough((300, 380))), PENS[pen], 0.18, 330, seed))


@pytest.mark.parametrize("colour", [PURPLE, PINK])
def test_pen_of_a_stains_colour_is_followed_from_the_glass(colour):
    assert_left_out(*with_streaky_stroke(beside_glass(rough((300, 380))), colour, 0.4, 630))


def test_a_translucent_red_stroke_on_real_tissue_is_left_out(data):
    section = read_picture(data / "pen/tcga-green-pen.png")[:300, 480:]
    assert_left_out(*with_streaky_stroke(np.hstack([section, section[:, ::-1]]), PENS["red"], 0.2, 400))


@pytest.mark.parametrize("mpp", [16, 32, 48])
def test_real_streaky_pen_is_left_out_and_the_tissue_between_is_kept(data, mpp):
    image = read_picture(data / "pen/diagnostic-slide-thumb-rgb.png")
    red, green, blue = cv2.split(cv2.medianBlur(image, 5).astype(np.int16))
    pen = (red - green > 80) & (red - blue > 40) | (red < 110)
    found = find_tissue(image, mpp).tissue
    assert found[pen].mean() < 0.002
    assert found[425:435, 200:270].all() and found[140:240, 130:175].mean() > 0.98


@pytest.mark.parametrize("colour", [PENS["green"], PURPLE])
def test_a_core_of_dark_tumour_that_a_stroke_touches_is_kept(colour):
    image = np.full((500, 700, 3), GLASS, np.uint8)
    image[100:160, 40:660] = image[300:360, 40:660] = rough((60, 620))
    image[300:360, 40:340] = rough((60, 300), LYMPHOID, (130, 90, 170))
    image[180:, 10:60] = colour
    masks = find_tissue(image, MASK_MPP)
    assert masks.ink[400:, 10:60].all() and masks.tissue[302:358, 170:658].all()


def test_real_biopsies_keep_their_deep_red_stroma_and_show_no_stroke(data, monkeypatch):
    overviews = []
    for path in sorted((data / "panda/slides").iterdir()):
        with opened(path) as slide:
            overviews.append(read_overview(slide, 8).pixels)
    masks = [find_tissue(image, MASK_MPP) for image in overviews]
    deep_red = [each.tissue[(im[..., 0] > 150) & (im[..., 1] < 60)] for im, each in zip(overviews, masks, strict=True)]
    assert np.concatenate(deep_red).mean() > 0.99
    monkeypatch.setattr("raygleason.slides.ink.find_strokes", lambda density, ink, mpp: ink)
    assert all((find_tissue(im, MASK_MPP).ink == each.ink).all() for im, each in zip(overviews, masks, strict=True))


@pytest.mark.parametrize(("top_fraction", "lost"), [(1.0, {(768, 0)}), (0.5, {(768, 0), (0, 256)})])
def test_a_speck_costs_its_patch_only_where_blue_ratio_would_favour_it(tmp_path, top_fraction, lost):
    image = tissue(512, 1024)
    image[360:400, 100:140] = image[:165, 860:] = PENS["black"]
    tifffile.imwrite(tmp_path / "a.tif", image)
    patches = patches_of(
        tmp_path, 1.0, tiling={"mpp": 1.0, "min_tissue": 0.1}, selection={"top_fraction": top_fraction}
    )
    assert corners(patches.tissue_xy) == {(x, y) for x in range(0, 1024, 256) for y in (0, 256)} - lost
