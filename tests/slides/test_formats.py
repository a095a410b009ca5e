import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from raygleason.slides.discovery import find_slides
from raygleason.slides.readers.tiff_tiles import TileGrid
from raygleason.slides.readers.vendor import OpenSlideSlide
from tests.slides.files import (
    CODECS,
    GLASS,
    TILE,
    corners,
    difference,
    opened,
    patches_of,
    probed,
    shrunk,
    tiles_of,
    tissue,
    whole_level,
    write_aperio,
    write_dicom_series,
    write_level,
)

# One 64 px tile of generated tissue: opj_compress -F 64,64,3,8,u@1x1:2x1:2x1 -mct 0 -I -r 8 -n 4
SUBSAMPLED_CODESTREAM = Path(__file__).parent / "fixtures" / "ycbcr-422.j2k"
HALF_MICRON = {"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}
OME = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}


def assert_has_openslides_colours(path, tolerance=0):
    with openslide.OpenSlide(path) as reference, opened(path) as ours:
        for slide in (ours, OpenSlideSlide(str(path))):
            assert [(level.width, level.height) for level in slide.levels] == list(reference.level_dimensions)
            for index, size in enumerate(reference.level_dimensions):
                expected = np.asarray(reference.read_region((0, 0), index, size))[..., :3]
                assert difference(whole_level(slide, index), expected).max() <= tolerance


@pytest.mark.parametrize("codec", CODECS)
def test_aperio_codecs_give_openslides_colours(tmp_path, codec):
    image = tissue(512, 640)
    path = write_aperio(tmp_path / "a.svs", image, codec)
    assert_has_openslides_colours(path, tolerance=codec == "33003")  # YCbCr is rounded in another order
    with opened(path) as slide:
        assert difference(whole_level(slide), image).mean() < 4


def test_subsampled_jpeg2000_gives_openslides_colours(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        write_level(tiff, [SUBSAMPLED_CODESTREAM.read_bytes()] * 4, (128, 128, 3), "33003", side=64)
    assert_has_openslides_colours(tmp_path / "a.svs", tolerance=2)


@pytest.mark.parametrize("name", ["CMU-1-Small-Region.svs", "TCGA-CR-7395-*.svs", "006f6aa3*8.tiff"])
def test_real_slides_give_openslides_colours(data, name):
    [path] = (data / "slides").glob(name)
    with openslide.OpenSlide(path) as reference, opened(path) as ours:
        assert len(ours.levels) == reference.level_count
        for slide in (ours, OpenSlideSlide(str(path))):
            for index, level in enumerate(slide.levels):
                # Away from the origin, OpenSlide interpolates a level whose downsample is not whole.
                corner = (0, 0) if index else (level.width // 3, level.height // 3)
                side = min(700, level.width, level.height)
                expected = np.asarray(reference.read_region(corner, index, (side, side)))[..., :3]
                [region] = slide.regions(index, np.array([corner]), side)
                assert difference(region.pixels, expected).max() == 0


@pytest.mark.parametrize("side", [64, 240, 256, 500])
def test_each_tile_is_decoded_once(tmp_path, monkeypatch, side):
    calls, decode = Counter(), TileGrid.tile
    monkeypatch.setattr(TileGrid, "tile", lambda *given: calls.update([given[2:]]) or decode(*given))
    with opened(write_aperio(tmp_path / "a.svs")) as slide:
        places = np.array([(x, y) for y in range(0, 768, side) for x in range(0, 1024, side)])
        list(slide.regions(0, places, side))
    assert list(calls.values()) == [1] * 4 * 5


TIFFS = {
    "webp": {"compression": "webp", "compressionargs": {"lossless": True}, "tile": (256, 256)},
    "lzw strips": {"compression": "lzw", "predictor": True, "rowsperstrip": 50},
    "one strip": {"compression": "zlib", "rowsperstrip": 300},
    "uncompressed": {},
    "uncompressed tiles": {"tile": (128, 256), "bigtiff": True, "byteorder": ">"},
    "text xmp": {"extratags": [(700, "s", 0, "<x:xmpmeta/>", True)]},
}


@pytest.mark.parametrize("kind", TIFFS)
def test_generic_tiffs_are_read_exactly(tmp_path, kind):
    tifffile.imwrite(tmp_path / "a.tif", tissue(300, 410), **TIFFS[kind], **HALF_MICRON)
    with opened(tmp_path) as slide:
        assert slide.mpp == 0.5
        assert np.array_equal(whole_level(slide), tissue(300, 410))


@pytest.mark.parametrize("options", [{}, {"byteorder": ">"}, {"tile": (128, 128), "compression": "zlib"}])
def test_sixteen_bit_tiffs_are_read(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", tissue(300, 410).astype(np.uint16) * 256 + 7, **options)
    with opened(tmp_path) as slide:
        assert np.array_equal(whole_level(slide), tissue(300, 410))


@pytest.mark.parametrize("planar", [False, True])
def test_one_huge_strip_is_decoded_whole(tmp_path, monkeypatch, planar):
    monkeypatch.setattr("raygleason.slides.readers.tiff.MAX_TILE_PIXELS", 1000)
    image = tissue(300, 410)
    stored = np.moveaxis(image, -1, 0) if planar else image
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", compression="zlib", rowsperstrip=300)
    with opened(tmp_path) as slide:
        assert np.array_equal(whole_level(slide), image)


@pytest.mark.parametrize("compression", ["zlib", "jpeg", "jpeg2000"])
@pytest.mark.parametrize("layout", ["interleaved", "planar", "three pages"])
def test_ome_pyramids_are_read(tmp_path, layout, compression):
    levels = [tissue(300, 410), shrunk(tissue(300, 410), 2)]
    stored = levels if layout == "interleaved" else [np.moveaxis(level, -1, 0) for level in levels]
    axes = {"interleaved": "YXS", "planar": "SYX", "three pages": "CYX"}[layout]
    options = {"photometric": "minisblack" if "C" in axes else "rgb", "tile": (128, 128), "compression": compression}
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(stored[0], subifds=1, metadata=OME | {"axes": axes}, **options)
        tiff.write(stored[1], subfiletype=1, **options)
        tiff.write(np.zeros((75, 102, 3), np.uint8), tile=(128, 128), metadata={"Name": "label"})
    with opened(tmp_path) as slide:
        assert (slide.format, slide.mpp, [level.downsample for level in slide.levels]) == ("ome-tiff", 0.5, [1, 2])
        for index, level in enumerate(levels):
            assert difference(whole_level(slide, index), level).mean() <= 5 * (compression == "jpeg")


def test_the_real_webp_copy_looks_like_its_source(data):
    source, copy = (patches_of(data / "slides" / f"CMU-1-Small-Region.{end}", 0.5) for end in ("svs", "webp.tiff"))
    assert len(corners(source.xy) ^ corners(copy.xy)) <= 3
    assert difference(source.overview.pixels, copy.overview.pixels).mean() < 3


@pytest.mark.parametrize(("name", "mode"), [("a.png", "RGB"), ("a.png", "RGBA"), ("a.png", "P"), ("a.JPG", "RGB")])
def test_a_core_as_a_picture_is_read_given_a_scale(tmp_path, name, mode):
    Image.fromarray(tissue(512, 512)).convert(mode).save(tmp_path / name, dpi=(50_800, 50_800))
    assert "--mpp" in probed(tmp_path).reason
    assert probed(tmp_path, slides={"mpp": 0.5}).status == "ok"
    patches = patches_of(tmp_path, 0.5)
    assert len(patches.xy) == 4
    assert np.array_equal(patches.pixels[0], np.asarray(Image.open(tmp_path / name).convert("RGB"))[:256, :256])


def test_the_real_core_is_read_given_a_scale(data):
    assert len(patches_of(data / "slides" / "ZT80_38_A_1_1.jpg", 0.23).xy) >= 9


def test_a_dicom_series_is_one_slide(tmp_path):
    write_dicom_series(tmp_path / "case 1", tissue())
    [file] = find_slides(tmp_path)
    assert (file.slide_id, len(file.parts)) == ("case 1", 2)
    assert find_slides(tmp_path / "case 1" / "level-4.dcm") == [file]
    with opened(tmp_path) as slide:
        assert (slide.format, slide.mpp, len(slide.levels)) == ("dicom", 0.5, 2)
        assert np.array_equal(whole_level(slide), tissue())
    assert len(patches_of(tmp_path).xy) == 12


def test_two_dicom_series_in_one_folder_are_two_slides(tmp_path):
    for prefix in "ab":
        write_dicom_series(tmp_path, tissue(), prefix=prefix)
    assert [(file.slide_id, len(file.parts)) for file in find_slides(tmp_path)] == [("a-1", 2), ("b-1", 2)]


@pytest.mark.parametrize("tile", [None, (128, 128)])
@pytest.mark.parametrize("factor", [0.5, 8])
@pytest.mark.parametrize(
    "tags",
    [{"description": "Aperio Image Library\nlabel 9x9"}, {"description": "Aperio\r\nmacro 9x9"}, {"subfiletype": 9}],
)
def test_label_and_macro_images_are_never_levels(tmp_path, tags, factor, tile):
    path = write_aperio(tmp_path / "a.svs", downsamples=(1, 4))
    photograph = np.zeros((int(768 / factor), int(1024 / factor), 3), np.uint8)
    tifffile.imwrite(path, photograph, append="force", metadata=None, tile=tile, compression="zlib", **tags)
    with opened(path) as slide:
        assert [level.width for level in slide.levels] == [1024, 256]


@pytest.mark.parametrize("fill", ["zero-length", "black"])
def test_missing_tiles_and_black_fill_are_background(tmp_path, fill):
    image, encode = tissue(960, 1440), CODECS["rgb-jpeg"][2]
    image[:, 960:] = 0
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        tiles = [encode(tile) if tile.any() or fill == "black" else b"" for tile in tiles_of(image)]
        write_level(tiff, tiles, image.shape)
    patches = patches_of(tmp_path, tiling={"min_tissue": 0.8})
    assert corners(patches.tissue_xy) == {(x, y) for x in (0, 256, 512) for y in (0, 256, 512)}
    assert not patches.masks.tissue[:, 4 * TILE // 16 :].any()
    with opened(tmp_path) as ours:
        for slide in (ours, OpenSlideSlide(str(tmp_path / "a.svs"))):
            assert (whole_level(slide)[:, 4 * TILE :] == (0 if fill == "black" else 255)).all()


@pytest.mark.parametrize("reader", ["png", "tiff", "openslide"])
def test_transparent_pixels_are_white(tmp_path, reader):
    image = np.dstack([tissue(512, 768), np.full((512, 768), 255, np.uint8)])
    image[:, 512:] = 0
    if reader == "png":
        Image.fromarray(image).save(tmp_path / "a.png")
    else:
        tifffile.imwrite(tmp_path / "a.tif", image, tile=(256, 256), extrasamples=["assocalpha"])
    with opened(tmp_path) as ours:
        slide = OpenSlideSlide(str(tmp_path / "a.tif")) if reader == "openslide" else ours
        assert (whole_level(slide)[:, 512:] == 255).all()
    assert len(patches_of(tmp_path, 0.5).tissue_xy) == 4


def test_one_level_of_40000_pixels_a_side_takes_bounded_memory(tmp_path):
    side, encode = 512, CODECS["ycbcr-jpeg"][2]
    stained, glass = encode(tissue(side, side)), encode(np.full((side, side, 3), GLASS, np.uint8))
    tiles = (stained if 60 <= min(place) <= max(place) < 70 else glass for place in np.ndindex(79, 79))
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        write_level(tiff, tiles, (40_000, 40_000, 3), "ycbcr-jpeg", side=side)
    tracemalloc.start()
    try:
        patches = patches_of(tmp_path)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(patches.tissue_xy) == 400
    assert peak_bytes < 300e6  # the level itself is 4.8 GB
