"""What the viewer serves, and to whom."""

import http.client
import json
import signal
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import psutil
import pytest
import shapely
import simplejpeg

import raygleason
from raygleason.viewer.tiles import TILE, TilePyramid
from tests.cohorts import command
from tests.slides.files import opened, section, shrunk, write_aperio
from tests.viewer.conftest import ORIGIN

FORMAT_1 = Path(__file__).parents[1] / "formats/1-slides"


def get(url, path="", host=None):
    """The path goes as it is, with any dots in it."""
    place = urlsplit(url)
    connection = http.client.HTTPConnection(place.hostname, place.port)
    connection.request(
        "GET", path if path.startswith("/") else place.path + path, headers={"Host": host} if host else {}
    )
    response = connection.getresponse()
    return response.status, response.read()


def described(viewer, slide_id):
    ids = [row["slide_id"] for row in json.loads(get(viewer.url, "slides.json")[1])["rows"]]
    return ids.index(slide_id), json.loads(get(viewer.url, f"slides/{ids.index(slide_id)}.json")[1])


def test_nothing_is_served_without_the_token(viewer, graded):
    paths = ("", "slides.json", "slides/0.json", "slides/0/0/0/0.jpg", "slides/0/mask.jpg", "assets/viewer.js")
    token = urlsplit(viewer.url).path.strip("/")
    for path in paths:
        assert get(viewer.url, path)[0] == get(viewer.url, path, host="localhost:9999")[0] == 200  # as through a tunnel
        for prefix in ("", "/wrong", f"/{token[:-1]}", f"/{token}x", "/%C3%A9"):
            status, body = get(viewer.url, f"{prefix}/{path}")
            assert status == 403 and token.encode() not in body
    with raygleason.view(graded.out) as second:
        assert len(token) >= 32 and token not in second.url


@pytest.mark.parametrize(
    "path",
    [
        "../run.json",
        "assets/../server.py",
        "assets/..%2fserver.py",
        "run.json",
        "slides/9.json",
        "slides/0/0/99/0.jpg",
        "slides/0/99/0/0.jpg",
        "slides/9/mask.jpg",
    ],
)
def test_nothing_else_is_served(path, viewer):
    assert get(viewer.url, path)[0] == 404


def test_a_link_out_of_the_run_is_not_followed(moved, tmp_path):
    (tmp_path / "secret").write_text("secret")
    [mask] = moved[0].glob("pictures/plain-*/mask.jpg")
    mask.unlink()
    mask.symlink_to(tmp_path / "secret")
    with raygleason.view(moved[0]) as viewer:
        assert get(viewer.url, f"slides/{described(viewer, 'plain')[0]}/mask.jpg")[0] == 404


def test_the_photograph_of_the_glass_is_in_no_tile(viewer):
    number, slide = described(viewer, "bounded")
    for depth in range(1, slide["image"]["top"] + 1):
        pixels = simplejpeg.decode_jpeg(get(viewer.url, f"slides/{number}/{depth}/0/0.jpg")[1]).astype(int)
        assert (pixels[..., 1] - pixels[..., 0]).max() < 60


@pytest.mark.parametrize("downsamples", [(1,), (1, 4, 16), (1, 3)])
def test_tiles_are_the_slide_halved_whatever_levels_it_has(downsamples, tmp_path):
    with opened(write_aperio(tmp_path / "a.svs", section(), downsamples=downsamples)) as slide:
        pyramid = TilePyramid(slide)
        for depth, column in ((0, 2), (1, 1), (2, 0), (3, 0)):
            expected = shrunk(section(), 2**depth)[:TILE, column * TILE :][:, :TILE]
            tile = simplejpeg.decode_jpeg(pyramid.jpeg(depth, column, 0))[: len(expected), : expected.shape[1]]
            assert np.abs(shrunk(tile, 2) - shrunk(expected, 2).astype(int)).mean() < 4


@pytest.mark.parametrize("format", ["trident", "stamp"])
def test_imported_features_are_laid_on_the_slides_that_are_given(format, viewer, graded, finished, tmp_path):
    raygleason.export(graded.out, format, tmp_path / "features")
    imported = raygleason.predict(tmp_path / "features", finished.model, tmp_path / "run")
    with raygleason.view(imported.out) as alone:
        assert "--slides" in described(alone, "plain")[1]["problem"]
    with raygleason.view(imported.out, Path(graded.out).parent / "slides") as placed:
        ours, theirs = (described(each, "plain")[1] for each in (viewer, placed))
    assert (ours["mpp"], ours["image"]) == (theirs["mpp"], theirs["image"])
    assert all(ours["patches"][key] == theirs["patches"][key] for key in ("x", "y", "size"))


def test_a_run_of_format_1_is_viewed_with_its_slides():
    with raygleason.view(FORMAT_1 / "run", FORMAT_1 / "slides") as viewer:
        number, slide = described(viewer, "generated-0")
        assert not slide["problem"] and len(slide["patches"]["evidence"]) == 6
        assert get(viewer.url)[0] == get(viewer.url, f"slides/{number}/0/0/0.jpg")[0] == 200
        with pytest.raises(raygleason.InputError, match="Choose another --port"):
            raygleason.view(FORMAT_1 / "run", port=viewer.port)


def test_the_command_listens_on_loopback_and_stops_at_ctrl_c(graded):
    with subprocess.Popen(
        command("view", graded.out), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        url = process.stdout.readline().split()[-1]
        assert get(url)[0] == 200
        assert {each.laddr.ip for each in psutil.Process(process.pid).net_connections()} == {"127.0.0.1"}
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=20)[1] == "" and process.returncode == 0


def test_qupath_gets_the_regions_as_classified_annotations(graded, tmp_path):
    raygleason.export(graded.out, "qupath", tmp_path)
    features = json.loads((tmp_path / "bounded.geojson").read_text())["features"]
    regions = pd.DataFrame(
        (each["properties"]["classification"]["name"], shapely.geometry.shape(each["geometry"]))
        for each in features
        if each["properties"]["objectType"] == "annotation"
    )
    assert shapely.is_valid(regions[1]).all() and list(regions[0]) == sorted(regions[0], reverse=True)
    for pattern, patches in graded.evidence().query("slide_id == 'bounded'").groupby("cluster"):
        x, y = (patches[["x", "y"]].to_numpy() - ORIGIN).T
        squares, own = (
            shapely.union_all(shapely.box(x, y, x + 256, y + 256)),
            regions[1][regions[0] == f"Pattern {pattern}"],
        )
        assert shapely.union_all(own).symmetric_difference(squares).area < 1e-3 * squares.area
