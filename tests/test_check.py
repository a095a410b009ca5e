import os

import numpy as np
import pytest
import tifffile

import raygleason
from tests.slides.files import GLASS, tissue, write_aperio


def checked(*given, **options):
    return raygleason.check(*given, **options).slides.set_index("slide_id")


def assert_outcomes(table, expected):
    assert table["status"].to_dict() == {slide: status for slide, (status, _) in expected.items()}
    for slide, (_, cause) in expected.items():
        assert cause in table.loc[slide, "reason"]


def test_each_bad_slide_is_named_and_the_rest_go_on(tmp_path):
    for name in ("good é (1).SVS", "cut.svs", "late.svs.partial"):
        write_aperio(tmp_path / name)
    os.truncate(tmp_path / "cut.svs", 50_000)
    write_aperio(tmp_path / "blank.svs", np.full_like(tissue(), GLASS))
    write_aperio(tmp_path / "glowing.svs", np.pad(tissue() * np.uint8([0, 0, 1]), [(0, 0), (0, 512), (0, 0)]))
    tifffile.imwrite(tmp_path / "channels.ome.tif", np.ones((5, 300, 300), np.uint16), metadata={"axes": "CYX"})
    (tmp_path / "empty.ndpi").touch()
    for name in ("page.svs", "olympus.vsi", os.fsdecode(b"\xe9.svs")):
        (tmp_path / name).write_text("<html>Not found</html>")
    expected = {
        "good é (1)": ("ok", ""),
        "cut": ("failed", "cut short"),
        "late": ("failed", "download has not finished"),
        "blank": ("failed", "blank"),
        "glowing": ("failed", "fluorescence"),
        "channels.ome": ("failed", "fluorescence"),
        "empty": ("failed", "empty"),
        "page": ("failed", "cannot be read as a slide"),
        "olympus": ("failed", "Export"),
        r"\xe9": ("failed", "Rename"),
    }
    assert_outcomes(checked(tmp_path), expected)


def test_an_mpp_column_gives_each_slide_its_scale(tmp_path):
    for name in "abc":
        write_aperio(tmp_path / f"{name}.svs", fields="")
    (tmp_path / "labels.csv").write_text("slide,gleason,mpp\na,3+4,0.25\nb,4+3,0.5\nc,4+3,\n")
    table = checked(tmp_path, tmp_path / "labels.csv", mpp=0.4)
    assert table["mpp"].to_dict() == {"a": 0.25, "b": 0.5, "c": 0.4}


def test_a_shared_id_is_refused_before_any_slide_is_opened(tmp_path):
    for name in ("b.svs", "b.tiff"):
        (tmp_path / name).touch()
    with pytest.raises(raygleason.InputError, match=r"b\.svs and .*b\.tiff"):
        raygleason.check(tmp_path)


def test_every_real_file_is_usable_or_named_with_its_cause(data):
    expected = {
        "006f6aa35a78965c92fffd1fbd53a058": ("ok", ""),
        "006f6aa35a78965c92fffd1fbd53a058_mask": ("skipped", "No H&E image"),
        "CMU-1-Small-Region": ("ok", ""),
        "CMU-1-Small-Region.webp": ("failed", "--mpp"),
        "CropBreastSlide": ("failed", "--mpp"),
        "TCGA-CR-7395-01A-01-TS1": ("failed", "--mpp"),
        "ZT80_38_A_1_1": ("failed", "--mpp"),
        "multiframe_camelyon_challenge_image": ("failed", "29 µm/px, too coarse for the 1"),
        "test3-DAPI-2-(387)": ("failed", "fluorescence"),
    }
    assert_outcomes(checked(data / "slides", overrides={"slides.frozen_sections": True}), expected)


def test_panda_is_too_coarse_for_the_papers_scale(data):
    [reason] = checked(data / "slides" / "006f6aa3*8.tiff", config="paper-gs7")["reason"]
    assert all(part in reason for part in ("0.486", "0.25", "tiling.mpp"))
