import os

import pytest

from raygleason.messages.errors import InputError
from raygleason.slides.discovery import find_slides
from tests.slides.files import probed


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"slide")
    return folder


def ids(source):
    return [file.slide_id for file in find_slides(source)]


def test_clutter_in_a_gdc_download_is_ignored(tmp_path):
    clutter = ["u/._x.svs", "u/Thumbs.db", "u/logs/x.svs.parcel", "u/logs/x.svs", "u/annotations.txt", "@eaDir/t.jpg"]
    assert ids(touch(tmp_path, "u/x.svs", *clutter)) == ["x"]


def test_our_own_output_is_ignored(tmp_path):
    touch(tmp_path, "x.svs", "run/pictures/x/mask.jpg")
    (tmp_path / "run/run.json").write_text('{"format": 2, "kind": "training"}')
    assert ids(tmp_path) == ["x"]


def test_ids_are_kept_whole(tmp_path):
    touch(tmp_path, "a.1.svs", "a.2.svs", "b [1] (é).SVS")
    assert ids(tmp_path) == ["a.1", "a.2", "b [1] (é)"]
    assert ids(tmp_path / "b [1] (é).SVS") == ["b [1] (é)"]
    assert ids(tmp_path / "**" / "a.*") == ["a.1", "a.2"]


@pytest.mark.parametrize("other", ["b.tiff", "more/b.svs"])
def test_two_slides_with_one_id_are_refused_with_both_names(tmp_path, other):
    with pytest.raises(InputError, match=rf"b\.svs and .*{other}"):
        find_slides(touch(tmp_path, "b.svs", other))


def test_pictures_named_after_a_scan_are_not_slides(tmp_path):
    previews = ["a.jpg", "a.svs.png", "a_macro.jpg", "a-Label.JPG", "thumbnails/a.png", "a_thumbnail.jpeg"]
    assert ids(touch(tmp_path, "a.svs", "a_core1.png", "b.jpg", *previews)) == ["a", "a_core1", "b"]


def test_slides_of_several_files_are_one(tmp_path):
    touch(tmp_path, "a.mrxs", "a/Slidedat.ini", "a/Data0000.dat", "b.vms", "b.jpg", "b(1,0).jpg", "b_map2.jpg")
    assert [(file.slide_id, len(file.parts)) for file in find_slides(tmp_path)] == [("a", 3), ("b", 4)]


def test_an_unfinished_download_has_its_slides_id_unless_that_is_taken(tmp_path):
    assert ids(touch(tmp_path, "x.svs.partial", "y.svs", "y.svs.partial")) == ["x", "y", "y.svs.partial"]


def test_links_are_followed_but_not_round_a_loop(tmp_path):
    touch(tmp_path, "store/a.svs", "other/c.svs", "slides/notes.txt")
    for name, target in {"b.svs": "other/c.svs", "batch": "store", "loop": "slides", "gone.svs": "nothing"}.items():
        (tmp_path / "slides" / name).symlink_to(tmp_path / target)
    assert ids(tmp_path / "slides") == ["a", "b", "gone"]
    assert "link to nothing" in probed(tmp_path / "slides" / "gone.svs").reason


def test_a_name_that_is_not_utf8_fails_alone(tmp_path):
    touch(tmp_path, "a.svs", os.fsdecode(b"odd/caf\xe9.svs"), os.fsdecode(b"r\xe9sum\xe9.txt"))
    assert ids(tmp_path) == ["a", r"caf\xe9"]
    assert "Rename it" in probed(tmp_path / "odd").reason


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(InputError, match="nowhere does not exist"):
        find_slides(tmp_path / "nowhere")


def test_too_many_slides_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("raygleason.storage.listing.MAX_SLIDES", 1)
    with pytest.raises(InputError, match="over the limit"):
        find_slides(touch(tmp_path, "a.svs", "b.svs"))


@pytest.mark.parametrize(
    ("folder", "slide_id", "files"),
    [
        ("b.ome.zarr", "b.ome", [".zgroup", "0/0/0.0.1", "OME/METADATA.ome.xml"]),
        ("b", "b", [".zgroup", "0/0/0/1", "labels/cells/.zgroup", "labels/cells/0/0.0"]),
        ("b", "b", ["zarr.json", "s0/zarr.json", "s0/c/0/0/1"]),
        ("a.zarr", "a.zarr", ["zarr.json"]),
    ],
)
def test_an_ome_zarr_folder_is_named_alone_or_beside_other_slides(tmp_path, folder, slide_id, files):
    touch(tmp_path, "a.svs", "notes/2024/1", *(f"{folder}/{file}" for file in files))
    assert ids(tmp_path) == ["a", slide_id]
    assert "OME-Zarr" in probed(tmp_path / folder).reason
