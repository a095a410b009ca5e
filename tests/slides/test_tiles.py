"""Tiles that were cut from slides elsewhere."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pyarrow.fs import FileInfo

import raygleason
from raygleason.config.schema import Tiling
from raygleason.slides.generated import draw_slide
from raygleason.slides.readers.opening import open_slide
from raygleason.slides.scale import resolve_scale
from raygleason.slides.tile_names import find_tiles, look_like_tiles
from raygleason.slides.tiling import Grid
from raygleason.storage.listing import find_files
from raygleason.storage.location import Location

SICAP = "{id}_Block_Region_1_{row}_{column}_xini_{x}_yini_{y}.jpg"


def listing(pattern, ids=("16B01", "16B02")):
    paths = [
        pattern.format(id=each, row=row, column=column, x=512 * column, y=512 * row, n=3 * row + column)
        for each in ids
        for row in range(2)
        for column in range(3)
    ]
    return {Location(f"/tiles/{path}"): FileInfo(path, size=1) for path in paths}


@pytest.mark.parametrize(
    ("pattern", "last"),
    [
        (SICAP, (1024, 512)),
        ("{id}_{x}_{y}.png", (1024, 512)),
        ("{id}/{x}_{y}.jpeg", (1024, 512)),
        ("train/{id}/{id}_y{y}_x{x}.tif", (1024, 512)),
        ("{id}.svs [d=2,x={x},y={y},w=512,h=512].png", (1024, 512)),
        ("{id}/tile_({x}.0, {y}.0).jpg", (1024, 512)),
        ("{id}/img_{x}_{y}.png", (1024, 512)),
        ("{id}-tile-row{row}-col{column}.png", (2, 1)),
        ("{id}_files/20.0/{column}_{row}.jpeg", (2, 1)),
        ("{id}/tiles/{x}_{y}.png", (1024, 512)),
        ("{id}/{n}.png", None),
        ("{id}/patch{n}.png", None),
    ],
)
def test_names_give_the_slide_and_the_place(pattern, last):
    slides = find_tiles(files := listing(pattern))[0]
    assert [(slide.slide_id, len(slide.parts)) for slide in slides] == [("16B01", 6), ("16B02", 6)]
    assert slides[0].tiles[-1:] == ((last,) if last else ()) and look_like_tiles(files)


def test_other_names_and_what_is_no_tile():
    assert [slide.slide_id for slide in find_tiles(listing("case_{id}_{n}.png", "12"))[0]] == ["case_1", "case_2"]
    assert [slide.slide_id for slide in find_tiles(listing("{id}/a{n}b.png"))[0]] == ["16B01", "16B02"]
    assert find_tiles(listing(f"images/{SICAP}") | listing(f"masks/{SICAP}")) == find_tiles(listing(f"images/{SICAP}"))
    [[first, _]] = find_tiles(listing("{y}~{x}~{id}.png"), r"(?P<y>\d+)~(?P<x>\d+)~(?P<id>.+)")
    assert (first.slide_id, first.tiles[-1]) == ("16B01", (1024, 512))
    with pytest.raises(raygleason.InputError, match=r"does not say which slide.*slides\.tile_names"):
        find_tiles(listing("{y}~{x}~{id}.png"))
    for cores in ("ZT80_38_A_{column}_{row}.jpg", "{id}_{n}.tiff", "core-{n}.png"):
        assert not look_like_tiles(listing(cores))


@pytest.fixture(scope="module")
def tissue():
    return draw_slide(3, 4, seed=0, size=(1536, 1280))[0][256:1024, 256:1280]


def cut(image, folder, pattern, step=256, units=1, slide="16B01", start=0):
    for row, column in np.ndindex((len(image) - 256) // step + 1, (image.shape[1] - 256) // step + 1):
        x, y = column * step, row * step
        path = folder / pattern.format(id=slide, row=row, column=column, x=start + units * x, y=start + units * y)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[y : y + 256, x : x + 256]).save(path, quality=95)


@pytest.mark.parametrize(
    ("pattern", "step", "units", "downsample"),
    [
        (SICAP, 128, 4, 4),
        (SICAP, 256, 2, 2),
        ("{id}_{y}_{x}.png", 256, 1, 1),
        ("{id}/{row}_{column}.png", 256, 1, 1),
        ("{id}/{column}_{row}.png", 64, 1, 1),
    ],
)
def test_the_slide_is_put_together_whatever_the_overlap_and_the_coordinates(
    pattern, step, units, downsample, tissue, tmp_path
):
    cut(tissue, tmp_path, pattern, step, units)
    with open_slide(find_tiles(find_files(tmp_path))[0][0]) as slide:
        assert (slide.levels[0].width, slide.levels[0].height, slide.levels[0].downsample) == (1024, 768, downsample)
        [region] = slide.regions(0, np.array([[100, 50]]), 700)
        assert np.abs(region.pixels - tissue[50:750, 100:800].astype(int)).mean() < 3
        [small] = slide.regions(1, np.array([[0, 0]]), 192)
        assert np.abs(small.pixels - tissue[:, :768].reshape(192, 4, 192, 4, 3).mean(axis=(1, 3))).mean() < 4
        scale = resolve_scale(slide, 1.0, None, 1.0)
        assert Grid.plan(slide, scale.mpp, Tiling()) == Grid(0, 256, downsample, 256)


def test_loose_tiles_are_no_neighbours_and_a_damaged_one_is_left_out(tissue, tmp_path):
    cut(tissue, tmp_path / "tiles", "{id}/a{row}b{column}c.png")
    cut(tissue, tmp_path / "tiles", "{id}/a{row}b{column}c.png", slide="16B02")
    (tmp_path / "tiles/16B01/a1b1c.png").write_bytes(b"cut short")
    table = pd.DataFrame({"slide_id": ["16B01"], "gleason": ["3+4"]})
    result = raygleason.embed(
        tmp_path / "tiles/16B01/a?b?c.png",
        tmp_path / "out",
        table,
        mpp=1.0,
        overrides={"slides.tiles": True, "slides.tile_names": ".*"},
    )
    assert result.slides[["selected_patches", "damaged_tiles"]].to_numpy().tolist() == [[11, 1]]
    assert (result.embeddings()[["x", "y"]] % 512 == 0).all(axis=None)
    placed = {"slides.tiles": True, "slides.tile_names": r"a(?P<y>\d)b(?P<x>\d)c"}
    again = raygleason.embed(tmp_path / "tiles/16B01", tmp_path / "out", mpp=1.0, overrides=placed)
    assert set(again.embeddings()["x"]) == {0, 256, 512, 768}
    small = raygleason.check(tmp_path / "tiles", mpp=0.25, overrides={"slides.tiles": True})
    assert "Set tiling.mpp and tiling.size" in small.failed["reason"].iloc[0]


def test_without_the_option_tiles_get_a_message_and_the_table_settles_their_names(tissue, tmp_path):
    cut(tissue, tmp_path, "{id}_{row}_{column}.png", slide="P1")
    for ids in (["P1"], ["P1_0", "P1_1", "P1_2"]):
        table = pd.DataFrame({"slide_id": ids, "gleason": "3+4"})
        assert (
            list(raygleason.check(tmp_path, table, mpp=1.0, overrides={"slides.tiles": True}).slides["slide_id"]) == ids
        )
    with pytest.raises(raygleason.InputError, match=r"--set slides\.tiles=true"):
        raygleason.check(tmp_path, table.assign(slide_id=["P1", "P2", "P3"]))
    cut(tissue, tmp_path / "sicap", SICAP)
    with pytest.raises(raygleason.InputError, match=r"--set slides\.tiles=true"):
        raygleason.check(tmp_path / "sicap")
    assert len(raygleason.check(tmp_path / "sicap", overrides={"slides.tiles": False}).slides) == 12
