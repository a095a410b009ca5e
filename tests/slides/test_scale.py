import cv2
import numpy as np
import pytest
import tifffile

from raygleason.config.schema import Tiling
from raygleason.slides.tiling import Grid
from tests.slides.files import corners, difference, opened, patches_of, probed, section, tissue, write_aperio


@pytest.mark.parametrize(
    ("mpp", "downsamples"), [(0.25, (1, 4, 16)), (0.25, (1, 2, 4)), (0.5, (1, 2, 4)), (0.4, (1, 4)), (0.6, (1,))]
)
def test_the_same_tissue_gives_the_same_patches_at_any_scale(tmp_path, mpp, downsamples):
    reference = patches_of(write_aperio(tmp_path / "a.svs", section()))
    image = cv2.resize(section(), None, fx=0.5 / mpp, fy=0.5 / mpp, interpolation=cv2.INTER_CUBIC)
    patches = patches_of(write_aperio(tmp_path / "b.svs", image, fields=f"|MPP = {mpp}", downsamples=downsamples))
    assert patches.side * mpp == pytest.approx(128, abs=0.5)
    assert len(patches.xy) == pytest.approx(len(reference.xy), rel=0.1)
    assert corners(np.rint(patches.xy[:1] / patches.side) * 256) == corners(reference.xy[:1])
    assert difference(patches.pixels[0], reference.pixels[0]).mean() < 8


@pytest.mark.parametrize(("mpp", "side"), [(0.48, 256), (0.52, 256), (0.47, 272), (0.53, 242)])
def test_only_a_level_within_five_percent_is_used_as_it_is(tmp_path, mpp, side):
    with opened(write_aperio(tmp_path / "a.svs")) as slide:
        assert Grid.plan(slide, mpp, Tiling(mpp=0.5)) == Grid(0, side, 1, 256)


def test_a_downsample_of_2_0005_serves_a_request_for_2(tmp_path):
    with opened(write_aperio(tmp_path / "a.svs", tissue(4001, 513), downsamples=(1, 2))) as slide:
        assert slide.levels[0].height / slide.levels[1].height == 2.0005
        assert Grid.plan(slide, 0.25, Tiling(mpp=0.5)) == Grid(1, 256, 2, 256)


@pytest.mark.parametrize(
    "fields", ["|AppMag = 40", "|AppMag = 40.000000", "|AppMag = 40|MPP = 0", "|AppMag=40|MPP=nan"]
)
def test_the_objective_power_gives_a_scale_and_says_so(tmp_path, fields):
    found = probed(write_aperio(tmp_path / "a.svs", fields=fields))
    assert (found.mpp, found.reason) == (0.25, "Scale from the objective power, 40x.")


@pytest.mark.parametrize("mpp", ["0.499", "0,499"])
def test_microns_per_pixel_win_over_the_power_and_the_option(tmp_path, mpp):
    found = probed(write_aperio(tmp_path / "a.svs", fields=f"|AppMag = 40|MPP = {mpp}"), slides={"mpp": 0.3})
    assert (found.mpp, found.reason) == (0.499, "")


def test_the_table_wins_over_the_file_and_says_so(tmp_path):
    found = probed(write_aperio(tmp_path / "a.svs"), table_mpp=0.25)
    assert (found.mpp, found.reason) == (0.25, "Scale from the label table; the file says 0.5.")


def assert_needs_a_scale(path):
    found = probed(path)
    assert (found.status, "--mpp" in found.reason) == ("failed", True)
    assert probed(path, slides={"mpp": 0.5}).mpp == probed(path, table_mpp=0.5).mpp == 0.5
    assert len(patches_of(path, 0.5, selection={"max_patches": 4}).xy) == 4


@pytest.mark.parametrize(("per_unit", "unit"), [(1, "none"), (96, "inch"), (1200, "inch"), (10, "centimeter")])
def test_a_default_or_printers_resolution_is_no_scale(tmp_path, per_unit, unit):
    tifffile.imwrite(tmp_path / "a.tif", tissue(), resolution=(per_unit, per_unit), resolutionunit=unit)
    assert_needs_a_scale(tmp_path)


@pytest.mark.parametrize("name", ["TCGA-CR-7395-01A-01-TS1.svs", "CropBreastSlide.tiff"])
def test_real_slides_without_a_scale_need_one(data, name):
    assert_needs_a_scale(data / "slides" / name)


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um"}},
        {"ome": True, "metadata": {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm"}},
        {"resolution": (50_800, 50_800), "resolutionunit": "inch"},
    ],
)
def test_converters_scales_are_read(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", tissue(), **options)
    assert probed(tmp_path).mpp == pytest.approx(0.5)


@pytest.mark.parametrize(("height", "status"), [(0.505, "ok"), (0.25, "failed")])
def test_pixels_must_be_nearly_square(tmp_path, height, status):
    tifffile.imwrite(tmp_path / "a.ome.tif", tissue(), metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": height})
    found = probed(tmp_path)
    assert (found.status, "not square" in found.reason) == (status, status == "failed")


def test_a_coarse_slide_is_never_upsampled_in_silence(tmp_path):
    path = write_aperio(tmp_path / "a.svs")
    assert probed(path, tiling={"mpp": 0.4}).status == "ok"
    found = probed(path, tiling={"mpp": 0.39})
    assert found.status == "failed"
    assert all(part in found.reason for part in ("0.5 µm", "0.39 µm", "tiling.mpp"))


def test_a_slide_smaller_than_one_patch_is_named(tmp_path):
    assert "smaller than one patch" in probed(write_aperio(tmp_path / "a.svs", tissue(200, 900))).reason
