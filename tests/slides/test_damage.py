import os

import numpy as np
import pytest
import tifffile
from PIL import Image

from raygleason.messages.errors import SlideError
from raygleason.slides.readers.vendor import OpenSlideSlide
from raygleason.storage.location import Location
from tests.slides.files import (
    opened,
    overwrite_tile,
    patches_from,
    patches_of,
    probed,
    sampled_config,
    shrunk,
    tissue,
    write_aperio,
    write_level,
)

ON_THE_SEVENTH_TILE = {(0, 0), (256, 0), (0, 256), (256, 256)}


@pytest.mark.parametrize("reader", ["tiff", "openslide"])
@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize(
    ("codec", "how"),
    [("rgb-jpeg", how) for how in ("zeros", "garbage", "mid-scan zeros", "mid-scan garbage")] + [("33005", "zeros")],
)
def test_a_damaged_tile_costs_only_its_own_patches(tmp_path, codec, how, level, reader):
    path = write_aperio(tmp_path / "a.svs", codec=codec)
    undamaged = patches_of(path)
    overwrite_tile(path, level, 0 if level else 6, how)
    with opened(path) as ours:
        slide = ours if reader == "tiff" else OpenSlideSlide(str(path))
        patches = patches_from(slide, 0.5, sampled_config(), threads=2)
    kept = [row for row, xy in enumerate(undamaged.xy.tolist()) if level or tuple(xy) not in ON_THE_SEVENTH_TILE]
    assert np.array_equal(patches.xy, undamaged.xy[kept])
    assert np.array_equal(patches.pixels, undamaged.pixels[kept])
    assert bool(slide.damaged_tiles) == (level == 0)


def test_damage_on_the_scoring_level_changes_no_choice(tmp_path):
    path, selection = write_aperio(tmp_path / "a.svs"), {"min_patches": 6}
    overwrite_tile(path, 1, 0, "zeros")
    overwrite_tile(path, 1, 1, "zeros")
    with opened(path) as slide:
        assert len(patches_from(slide, 0.5, sampled_config(selection=selection)).xy) == 6
    assert not slide.damaged_tiles


def test_a_slide_of_damaged_tiles_is_not_called_blank(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        write_level(tiff, [bytes(100)] * 4, (480, 480, 3))
    assert "cannot be decoded" in probed(tmp_path).reason


@pytest.mark.parametrize("layout", ["aperio", "ome", "untiled"])
def test_a_file_cut_anywhere_is_named_as_cut_short(tmp_path, layout):
    path, image = tmp_path / "a.tif", tissue(512, 512)
    if layout == "aperio":
        write_aperio(path, image)
    elif layout == "ome":
        with tifffile.TiffWriter(path, ome=True) as tiff:
            tiff.write(image, subifds=1, tile=(256, 256))
            tiff.write(shrunk(image, 2), subfiletype=1, tile=(256, 256))
    else:
        tifffile.imwrite(path, image)
    with tifffile.TiffFile(path) as tiff:
        ends = [page.dataoffsets[-1] + page.databytecounts[-1] for page in tiff.pages]
    size = path.stat().st_size
    cuts = {1, 6, 100, size // 10, size // 2, size * 9 // 10, size - 1}
    cuts |= {end + step for end in ends for step in (-1, 0, 40) if end + step < size}
    for cut in sorted(cuts, reverse=True):
        os.truncate(path, cut)
        found = probed(path, slides={"mpp": 0.5})
        assert (found.status, "cut short" in found.reason) == ("failed", True), cut


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_truncated_picture_is_named(tmp_path, name):
    Image.fromarray(tissue()).save(tmp_path / name)
    os.truncate(tmp_path / name, (tmp_path / name).stat().st_size // 2)
    with pytest.raises(SlideError, match="cut short"):
        patches_of(tmp_path, 0.5)


@pytest.mark.parametrize("share", [0.001, 0.5, 0.99])
@pytest.mark.parametrize("name", ["CMU-1-Small-Region.svs", "test3-DAPI-2-(387).ndpi", "CropBreastSlide.tiff"])
def test_a_truncated_real_slide_is_named(data, tmp_path, name, share):
    content = (data / "slides" / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(len(content) * share)])
    assert "cut short" in probed(tmp_path).reason


def test_a_locked_file_is_not_called_damaged(tmp_path, monkeypatch):
    def refuse(location):
        raise PermissionError(13, "Permission denied")

    write_aperio(tmp_path / "a.svs")
    monkeypatch.setattr(Location, "open_buffered", refuse)  # file modes do not bind root
    assert "permission to read" in probed(tmp_path).reason


def test_a_mirax_index_without_its_folder_is_not_read_as_a_jpeg(tmp_path):
    Image.fromarray(tissue()).save(tmp_path / "a.mrxs", "jpeg")
    assert "Copy the folder a along" in probed(tmp_path, slides={"mpp": 0.5}).reason


@pytest.mark.parametrize("shape", [(1024, 1_000_448), (450_560, 450_560)])
def test_a_slide_past_the_limits_is_refused_from_its_header(tmp_path, shape):
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        write_level(tiff, [b"x"] * -(-shape[0] // 2048) * -(-shape[1] // 2048), (*shape, 3), side=2048)
    assert "over the limit" in probed(tmp_path).reason


def test_a_picture_past_the_limit_is_refused_from_its_header(tmp_path):
    Image.fromarray(tissue(16, 16)).save(tmp_path / "a.jpg")
    content = (tmp_path / "a.jpg").read_bytes()
    (tmp_path / "a.jpg").write_bytes(content.replace(b"\x08\x00\x10\x00\x10", b"\x08\xf0\x00\xf0\x00"))
    assert "61,440 x 61,440 pixels is over the limit" in probed(tmp_path).reason
    (tmp_path / "a.jpg").write_bytes(content.replace(b"\x08\x00\x10\x00\x10", b"\x08\x40\x00\x40\x00"))
    assert probed(tmp_path).format == "jpeg" and Image.MAX_IMAGE_PIXELS < 0x4000**2 / 2  # past Pillow's, within ours
