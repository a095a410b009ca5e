"""Channels, depths, scenes and missing tiles, as converters and scanners write them."""

import itertools

import numpy as np
import pytest
import tifffile

from raygleason.slides.discovery import find_slides
from raygleason.slides.readers.opening import open_slide
from raygleason.slides.readers.vendor import OpenSlideSlide
from tests.slides.files import (
    CODECS,
    corners,
    difference,
    opened,
    overwrite_tile,
    patches_of,
    probed,
    shrunk,
    tiles_of,
    tissue,
    whole_level,
    write_aperio,
    write_level,
)

IMAGE = tissue(272, 320)
OME = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
TILED = {"tile": (128, 128)}
CHANNELS = {
    "words": {"Name": ["Red", "Green", "Blue"]},
    "letters": {"Name": ["TL Brightfield_R", "TL Brightfield_G", "TL Brightfield_B"]},
    "colours": {"Color": [-16776961, 16711935, 65535]},
}


def pixels(path, scene=None, level=0):
    with open_slide(find_slides(path)[0], scene=scene) as slide:
        return whole_level(slide, level)


def write_channels(path, image, **metadata):
    planes = np.moveaxis(image, -1, 0)
    tifffile.imwrite(path, planes, photometric="minisblack", metadata={"axes": "CYX"} | OME | metadata, **TILED)


@pytest.mark.parametrize("name", ["channels-bgr", "channels-16-bit", "12-bit"])
def test_real_variants_have_the_plain_files_pixels(data, name):
    assert np.array_equal(pixels(data / f"cases/{name}.ome.tif"), pixels(data / "cases/plain.ome.tif"))
    assert probed(data / f"cases/{name}.ome.tif").status == "ok"


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("kind", CHANNELS)
def test_channels_are_put_in_order(tmp_path, kind, order):
    channels = {key: [values[i] for i in order] for key, values in CHANNELS[kind].items()}
    write_channels(tmp_path / "a.ome.tif", IMAGE[..., order], Channel=channels)
    assert np.array_equal(pixels(tmp_path), IMAGE)


@pytest.mark.parametrize("key", ["Labels", "LUTs"])
def test_imagej_channels_are_put_in_order(tmp_path, key):
    tables = [np.outer(colour, np.arange(256)).astype(np.uint8) for colour in np.eye(3)[::-1]]
    metadata = {"axes": "CYX", key: tables if key == "LUTs" else ["blue", "green", "red"]}
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(IMAGE[..., ::-1], -1, 0), imagej=True, metadata=metadata)
    assert np.array_equal(pixels(tmp_path), IMAGE)


def test_channels_named_after_dyes_are_fluorescence(tmp_path):
    write_channels(tmp_path / "a.ome.tif", IMAGE, Channel={"Name": ["DAPI", "FITC", "Cy5"]})
    assert "fluorescence" in probed(tmp_path).reason


@pytest.mark.parametrize("layout", ["tiles", "channels", "decoded whole"])
@pytest.mark.parametrize(("bits", "stated"), [(8, 16), (10, 16), (12, 16), (14, 16), (11, 11), (12, 12), (16, 12)])
def test_any_depth_gives_the_same_pixels_whatever_is_stated(tmp_path, monkeypatch, bits, stated, layout):
    deep, metadata = IMAGE.astype(np.uint16) << (bits - 8), {"SignificantBits": stated}
    if layout == "decoded whole":
        monkeypatch.setattr("raygleason.slides.readers.tiff.MAX_TILE_PIXELS", 1000)
    if layout == "tiles":
        tifffile.imwrite(tmp_path / "a.ome.tif", deep, metadata=metadata, **TILED)
    else:
        write_channels(tmp_path / "a.ome.tif", deep[..., ::-1], Channel={"Name": ["B", "G", "R"]}, **metadata)
    assert np.array_equal(pixels(tmp_path), IMAGE)


def test_the_real_scenes_are_named_and_each_can_be_chosen(data):
    path = data / "cases/two-scenes.ome.tif"
    assert probed(path).status == "failed" and "2 scenes" in probed(path).reason
    assert all(np.array_equal(pixels(path, scene), tifffile.imread(path, series=scene)) for scene in (0, 1))


@pytest.mark.parametrize("shape", [(272, 320), (544, 640), (408, 480), (300, 900)])
@pytest.mark.parametrize("layout", ["ome", "ome channels", "ome with levels"])
def test_no_scene_is_lost_in_silence(tmp_path, layout, shape):
    scenes = [IMAGE, tissue(*shape)[::-1]]
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(np.zeros((700, 700, 3), np.uint8), metadata={"Name": "macro image"})
        for scene in scenes:
            if layout == "ome channels":
                tiff.write(np.moveaxis(scene, -1, 0), photometric="minisblack", metadata=OME | {"axes": "CYX"})
            else:
                tiff.write(scene, subifds=int("levels" in layout), metadata=OME, **TILED)
            if "levels" in layout:
                tiff.write(shrunk(scene, 2), subfiletype=1, **TILED)
    unchosen, first, second, third = (probed(tmp_path, slides={"scene": scene}) for scene in (None, 0, 1, 2))
    assert [each.status for each in (unchosen, first, second, third)] == ["failed", "ok", "ok", "failed"]
    assert "slides.scene" in unchosen.reason and first.fingerprint != second.fingerprint
    assert all(np.array_equal(pixels(tmp_path, number), scene) for number, scene in enumerate(scenes))


def test_each_scene_of_a_plain_tiff_has_its_own_levels(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for scene, factor in itertools.product((IMAGE, IMAGE[::-1]), (1, 2)):
            tiff.write(shrunk(scene, factor), metadata=None, **TILED)
    assert "2 scenes" in probed(tmp_path).reason
    assert np.array_equal(pixels(tmp_path, 1, level=1), shrunk(IMAGE[::-1], 2))


def test_levels_and_unnamed_photographs_are_no_scenes(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(IMAGE, metadata=OME, **TILED)
        tiff.write(shrunk(IMAGE, 2), metadata={"PhysicalSizeX": 1.0}, **TILED)
        tiff.write(shrunk(IMAGE, 4), **TILED)
        tiff.write(IMAGE[:90, :200], **TILED)
        tiff.write(IMAGE[:200], metadata={"PhysicalSizeX": 12.0}, **TILED)
    with opened(tmp_path) as slide:
        assert [level.downsample for level in slide.levels] == [1, 2, 4]
    # So choosing a scene for one file does not embed the cohort's others again.
    assert probed(tmp_path, slides={"scene": 1}) == probed(tmp_path)


def write_with_empty_tiles(path, image, empty):
    """`empty` holds the (level, index) of each tile of zero length."""
    with tifffile.TiffWriter(path) as tiff:
        for level, each in enumerate(shrunk(image, factor) for factor in (1, 2, 8)):
            tiles = enumerate(map(CODECS["rgb-jpeg"][2], tiles_of(each)))
            write_level(tiff, [b"" if (level, index) in empty else tile for index, tile in tiles], each.shape)
    return path


@pytest.mark.parametrize("empty", [{(1, 0)}, {(1, 5)}, {(2, 0), (1, 1), (1, 4)}])
def test_an_empty_coarse_tile_is_rebuilt_as_openslide_does(tmp_path, empty):
    path = write_with_empty_tiles(tmp_path / "a.svs", tissue(), empty)
    overwrite_tile(path, 2, 0, "zeros")  # the encoder spoils what lies above
    with opened(path) as ours:
        for level in (1, 2):
            assert difference(whole_level(ours, level), whole_level(OpenSlideSlide(str(path)), level)).mean() < 3
    sound = write_aperio(tmp_path / "b.svs")
    assert corners(patches_of(path).tissue_xy) == corners(patches_of(sound).tissue_xy)


def test_damage_under_an_empty_tile_is_counted(tmp_path):
    path = write_with_empty_tiles(tmp_path / "a.svs", tissue(), {(1, 0)})
    overwrite_tile(path, 0, 0, "zeros")
    with opened(path) as slide:
        assert [region.damaged for region in slide.regions(1, np.array([[0, 0], [256, 0]]), 128)] == [True, False]


def test_a_sound_dicom_that_openslide_cannot_decode_is_not_called_damaged(data):
    reason = probed(data / "cases/dicom-ybr-full").reason
    assert "YBR_FULL" in reason and "Export" in reason and "damaged" not in reason
