import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from raygleason.config.loading import load_config
from raygleason.messages.errors import SlideError
from raygleason.slides.patches import read_patches
from raygleason.slides.readers.image import ImageSlide
from raygleason.slides.tiling import Grid
from tests.slides.files import (
    GLASS,
    corners,
    difference,
    opened,
    patches_from,
    patches_of,
    probed,
    sampled_config,
    shrunk,
    tissue,
    write_aperio,
)

PENS = {"red": (215, 25, 35), "green": (30, 150, 70), "blue": (30, 50, 170), "black": (15, 15, 15)}


def positions(columns, rows):
    return {(256 * column, 256 * row) for column in columns for row in rows}


def patches_in(image, mpp=0.5, **settings):
    slide = ImageSlide("png", image.shape[1], image.shape[0], lambda: image)
    return patches_from(slide, mpp, sampled_config(**settings))


def test_thin_cores_on_a_large_canvas_share_one_grid():
    image = np.full((4096, 6144, 3), GLASS, np.uint8)
    image[256:2304, 490:790] = image[1792:3840, 5100:5400] = tissue(2048, 300)
    assert corners(patches_in(image).xy) == positions([2], range(1, 9)) | positions([20], range(7, 15))


@pytest.mark.parametrize("strength", [0.3, 1, 1.8])
@pytest.mark.parametrize("glass", [0, 512])
def test_faded_and_dark_tissue_is_found_with_or_without_glass(strength, glass):
    image = (GLASS * (tissue() / GLASS) ** strength).clip(0, 255).astype(np.uint8)
    image = np.pad(image, [(0, 0), (0, glass), (0, 0)], constant_values=GLASS)
    assert corners(patches_in(image).xy) == positions(range(4), range(3))


@pytest.mark.parametrize("pen", PENS)
def test_no_patch_touches_pen_and_dark_tumour_is_chosen(tmp_path, pen):
    image = tissue(1024, 3072)
    image[:, 2560:] = (GLASS * (image[:, 2560:] / GLASS) ** 1.8).clip(0, 255)
    stroke = cv2.line(np.zeros(image.shape[:2], np.uint8), (300, 0), (900, 1024), 1, 400) > 0
    image[stroke] = PENS[pen]
    patches = patches_of(write_aperio(tmp_path / "a.svs", image), selection={"min_patches": 8, "top_fraction": 0.1})
    assert not any(stroke[y : y + 256, x : x + 256].any() for x, y in patches.tissue_xy)
    assert corners(patches.xy) == positions([10, 11], range(4))


def picture(data, name):
    return np.asarray(Image.open(data / "pen" / f"{name}.png").convert("RGB"))


def test_no_patch_of_a_real_slide_lies_on_pen(data):
    patches = patches_in(picture(data, "pen_green"), 8.0, tiling={"mpp": 8.0, "size": 32})
    pen = picture(data, "pen_green_mask")
    assert len(patches.xy) > 10
    assert not any(pen[y : y + 32, x : x + 32].any() for x, y in patches.tissue_xy)


def test_real_black_pen_on_bare_glass_gives_no_patch(data):
    with pytest.raises(SlideError, match="blank"):
        patches_in(picture(data, "pen_black"), 8.0, tiling={"mpp": 8.0, "size": 32})


@pytest.mark.parametrize("name", ["tcga-green-pen", "medium-nuclei-score-green-pen-level1", "wsi-blue-pen"])
def test_no_real_patch_is_green_or_blue(data, name):
    pixels = patches_in(picture(data, name), 4.0, tiling={"mpp": 4.0, "size": 32}).pixels.astype(int)
    assert (pixels[..., 1] - pixels[..., 0] > 25).mean(axis=(1, 2)).max() < 0.02


def test_threads_change_nothing():
    slide, config = ImageSlide("png", 1024, 768, tissue), sampled_config(selection={"min_patches": 2})
    alone, many = (patches_from(slide, 0.5, config, threads) for threads in (1, 5))
    assert np.array_equal(alone.pixels, many.pixels)


@pytest.mark.parametrize("label", [0, 3])
@pytest.mark.parametrize("shape", [(512, 512, 3), (2048, 2048, 3), (512, 512)])
def test_a_mask_is_skipped_even_if_empty_large_or_grey(tmp_path, shape, label):
    mask = np.zeros(shape, np.uint8)
    np.atleast_3d(mask)[100:400, 100:400, 0] = label
    tifffile.imwrite(tmp_path / "a_mask.tiff", mask, tile=(512, 512), compression="zlib")
    found = probed(tmp_path)
    assert (found.status, "No H&E image" in found.reason) == ("skipped", True)


def test_the_real_mask_is_skipped_under_any_name(data, tmp_path):
    (tmp_path / "a.tiff").symlink_to(next((data / "slides").glob("*_mask.tiff")))
    assert probed(tmp_path).status == "skipped"


def test_a_slide_is_not_skipped_for_its_name_alone(tmp_path):
    assert probed(write_aperio(tmp_path / "a_mask.svs", tissue(1024, 1280), downsamples=(1,))).status == "ok"


def test_a_speck_of_tissue_is_not_called_blank_from_the_top_of_a_deep_pyramid(tmp_path):
    image = np.full((3072, 3072, 3), GLASS, np.uint8)
    image[256:512, 256:512] = tissue(256, 256) // 2 + GLASS // 2
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for factor in (1, 16, 1024):
            tiff.write(shrunk(image, factor), tile=(256, 256), compression="jpeg", metadata=None)
    assert probed(tmp_path, slides={"mpp": 0.5}).status == "ok"


def test_the_default_takes_all_the_tissue_out_to_the_images_edge():
    """As on a TMA core's picture, whose side is no whole number of patches."""
    image = tissue(1400, 1100)
    slide = ImageSlide("png", image.shape[1], image.shape[0], lambda: image)
    patches = patches_from(slide, 0.5, load_config())
    assert corners(patches.xy) == {(x, y) for x in (0, 512) for y in (0, 512, 1024)}
    assert (patches.pixels[-1, -60:] == 255).all() and patches.pixels[-1, :180].mean() < 220


@pytest.mark.parametrize(("codec", "is_halved"), [("rgb-jpeg", True), ("ycbcr-jpeg", True), ("33005", False)])
def test_a_jpeg_tile_that_is_wanted_at_half_size_is_decoded_so(codec, is_halved, tmp_path):
    positions = np.array([(0, 0), (1, 0), (3, 2)])  # the last reaches past the edge
    with opened(write_aperio(tmp_path / "a.svs", tissue(700, 1000), codec)) as slide:
        whole = [shrunk(region.pixels, 2) for region in slide.regions(0, positions * 256, 256)]
        assert difference(read_patches(slide, Grid(0, 256, 1, 128), positions)[1], np.array(whole)).mean() < 1.5
        assert (slide.halved is not None) == is_halved
