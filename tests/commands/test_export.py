"""Exports of a released run, whose slides are given other ids and origins."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import raygleason
from raygleason.features.embeddings import FOOTER_KEY

SAVED = Path(__file__).parents[1] / "formats/1-slides/run"


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(SAVED, tmp_path / "run")


def change(run, column, values):
    for file in (run / "slides.parquet", run / "evidence.parquet"):
        if column in (table := pd.read_parquet(file)):
            table[column] = table["slide_id"].map(values).fillna(table[column])
            table.to_parquet(file)


def first_corner(file):
    return json.loads(file.read_text())["features"][0]["geometry"]["coordinates"][0][0]


def test_qupath_tiles_count_from_the_scanned_area(run, tmp_path):
    [file] = run.glob("embeddings/generated-0-*")
    table = pq.read_table(file)
    footer = json.loads(table.schema.metadata[FOOTER_KEY]) | {"bounds_origin": [30, 7]}
    pq.write_table(table.replace_schema_metadata({FOOTER_KEY: json.dumps(footer)}), file)
    raygleason.export(run, "qupath", tmp_path / "out")
    firsts = pd.read_parquet(run / "evidence.parquet").groupby("slide_id")[["x", "y"]].first()
    assert first_corner(tmp_path / "out/generated-0.geojson") == list(firsts.loc["generated-0"] - [30, 7])
    assert first_corner(tmp_path / "out/generated-1.geojson") == list(firsts.loc["generated-1"])


def test_a_bounded_slide_of_unknown_origin_is_named_and_not_misplaced(run, tmp_path, capfd):
    change(run, "format", {"generated-0": "mirax"})
    assert len(raygleason.export(run, "qupath", tmp_path / "out")) == 7
    assert "Left out: generated-0" in capfd.readouterr().err


@pytest.mark.parametrize("format", ["qupath", "trident", "stamp"])
def test_ids_that_are_no_file_names_get_names_of_their_own(run, tmp_path, capfd, format):
    ids = ["x" * 254, "x" * 253 + "y", "é" * 127, "../above", str(tmp_path / "elsewhere"), "CASE", "case"]
    change(run, "slide_id", {f"generated-{number}": name for number, name in enumerate(ids)})
    out, suffix = tmp_path / "out", ".geojson" if format == "qupath" else ".h5"
    out.mkdir()
    (out / f"case{suffix}").symlink_to(f"CASE{suffix}")  # as a file system that ignores case has it
    written = [Path(file) for file in raygleason.export(run, format, out)]
    assert {file.parent for file in written} == {out} and len({file.read_bytes() for file in written}) == 8
    said = "".join(capfd.readouterr().err.split())
    assert sum(file.name in said for file in written) == 6
    assert list(map(Path, raygleason.export(run, format, out))) == written


def test_a_file_with_other_content_is_kept_and_the_rest_are_written(run, tmp_path):
    (tmp_path / "generated-0.h5").write_text("mine")
    with pytest.raises(raygleason.InputError, match=r"generated-0\.h5 exists"):
        raygleason.export(run, "trident", tmp_path)
    assert (tmp_path / "generated-0.h5").read_text() == "mine" and len(list(tmp_path.glob("*.h5"))) == 8
