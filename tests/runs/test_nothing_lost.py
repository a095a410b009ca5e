"""Nothing of the user's is overwritten, hidden or leaked, and nothing stale or damaged is used."""

import json
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import raygleason
from raygleason.slides.generated import draw_slide, write_slide
from tests.cohorts import FAST, SLIDE_SIZE, write_cores

pytestmark = pytest.mark.usefixtures("folds_in_process")
FORMAT_1 = Path(__file__).parents[1] / "formats/1"


@pytest.fixture(scope="module")
def original(tmp_path_factory, folds_in_process):
    folder = tmp_path_factory.mktemp("original")
    features, labels, _ = write_cores(folder, {"0+0": 4, "3+4": 6, "4+3": 6})
    return features, labels, Path(raygleason.train(features, labels, folder / "run", overrides=FAST).out)


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original[2], tmp_path / "run")


@pytest.mark.parametrize("after_a_kill", [False, True])
def test_an_edited_file_is_kept_and_an_unedited_one_is_not(after_a_kill, original, run):
    raygleason.train(*original[:2], run, overrides=FAST)
    assert not (run / "previous").exists()
    pd.read_csv(run / "predictions.csv").assign(my_opinion="agree").to_csv(run / "predictions.csv", index=False)
    edited = (run / "predictions.csv").read_bytes()
    if after_a_kill:
        (run / "run.json").write_text(json.dumps(json.loads((run / "run.json").read_text()) | {"hashes": None}))
    raygleason.train(*original[:2], run, overrides=FAST)
    assert {file.name: file.read_bytes() for file in run.glob("previous/*/*")} == {"predictions.csv": edited}


def test_an_edited_report_survives_the_report_command(run):
    (run / "report.html").write_text("mine")
    raygleason.report(run)
    assert (run / "previous/1/report.html").read_text() == "mine"


def test_an_input_is_never_overwritten(original, run, tmp_path):
    shutil.copy(original[1], run / "patients.csv")
    (tmp_path / "link.csv").symlink_to(run / "patients.csv")
    for labels in (run / "patients.csv", tmp_path / "link.csv"):
        with pytest.raises(raygleason.InputError, match="is an input"):
            raygleason.train(original[0], labels, run, overrides=FAST)
    assert (run / "patients.csv").read_bytes() == original[1].read_bytes()
    (run / "config.yaml").write_text("# my comment\n" + (run / "config.yaml").read_text())
    raygleason.train(*original[:2], run, config=run / "config.yaml")
    assert (run / "config.yaml").read_text().startswith("# my comment")


def test_a_second_prediction_leaves_the_first_whole(cohort, finished, tmp_path):
    first, second = sorted(cohort[0].iterdir())[:2]
    raygleason.predict(first, finished.model, tmp_path)
    raygleason.predict(second, finished.model, tmp_path)
    links = re.findall(
        r'"((?:pictures|figures)/[^"]+|predictions\.csv)"', (tmp_path / "previous/1/report.html").read_text()
    )
    assert len(links) == 5 and all((tmp_path / "previous/1" / link).exists() for link in links)
    assert first.stem in Path(raygleason.report(tmp_path / "previous/1")).read_text()


@pytest.mark.parametrize("out", ["model", "model/graded/more"])
def test_nothing_is_written_into_a_model_folder(out, original, run):
    before = sorted(run.glob("model/**/*"))
    with pytest.raises(raygleason.InputError, match="is a model folder"):
        raygleason.predict(original[0], run / "model", run / out)
    with pytest.raises(raygleason.InputError, match="is a model folder"):
        raygleason.export(run, "qupath", run / out)
    assert sorted(run.glob("model/**/*")) == before


def test_slides_in_a_run_folder_are_never_hidden(cohort, finished, tmp_path):
    both = shutil.copytree(finished.out, tmp_path / "both")
    write_slide(both / "generated-1-000.svs", draw_slide(4, 4, 99, SLIDE_SIZE)[0])
    shutil.copy(cohort[0] / "generated-1-001.svs", both)
    shutil.copy(cohort[0] / "generated-1-002.svs", both / "work/added.svs")
    assert list(raygleason.check(both).slides["slide_id"]) == ["added", "generated-1-000", "generated-1-001"]
    slides = raygleason.train(both, cohort[1], tmp_path / "out").slides.set_index("slide_id")
    assert dict(slides["status"][slides["status"] != "ok"]) == {"generated-1-000": "failed", "added": "skipped"}
    assert "replaced" in slides["reason"]["generated-1-000"]

    (both / "generated-1-001.svs").unlink()
    (both / "work/added.svs").unlink()
    [graded] = raygleason.predict(both, finished.model, tmp_path / "graded").predictions.itertuples()
    assert graded.predicted_isup >= 3 and not graded.seen_in_training


@pytest.mark.parametrize("content", ['{"format": "theirs", "epochs": 3}', "", "[]"])
def test_another_tools_run_json_hides_nothing_and_is_not_overwritten(content, original, tmp_path):
    shutil.copytree(original[0], tmp_path / "theirs/embeddings")
    write_slide(tmp_path / "a.svs", draw_slide(3, 3, 0, SLIDE_SIZE)[0])
    (tmp_path / "theirs/run.json").write_text(content)
    assert len(raygleason.check(tmp_path / "theirs").slides) == 16
    with pytest.raises(raygleason.InputError, match=r"run\.json is damaged, or another tool's"):
        raygleason.train(*original[:2], tmp_path / "theirs", overrides=FAST)
    assert (tmp_path / "theirs/run.json").read_text() == content


def test_an_empty_run_json_is_named(run):
    (run / "run.json").write_text("")
    with pytest.raises(raygleason.InputError, match=r"run\.json is damaged"):
        raygleason.report(run)


DAMAGES = {
    "zeroed tail": lambda content, other: content[: len(content) // 2].ljust(len(content), b"\0"),
    "truncated": lambda content, other: content[:-100],
    "zeroed block": lambda content, other: content[:-300] + bytes(64) + content[-236:],
    "another fold": lambda content, other: other,
}


@pytest.mark.parametrize(("format", "how"), [*((2, how) for how in DAMAGES), (1, "zeroed tail"), (1, "truncated")])
def test_a_damaged_model_is_refused_by_name(format, how, original, tmp_path):
    source, saved = (original[0], original[2]) if format == 2 else (FORMAT_1 / "slide.npy", FORMAT_1 / "run")
    model = shutil.copytree(saved / "model", tmp_path / "model")
    first, second = sorted(model.glob("fold-*"))
    second.write_bytes(DAMAGES[how](second.read_bytes(), first.read_bytes()))
    with pytest.raises(raygleason.InputError, match=r"fold-1\.safetensors is damaged"):
        raygleason.predict(source, model, tmp_path / "out")
    assert not (tmp_path / "out/predictions.csv").exists()


def test_a_model_says_what_it_was_trained_on_and_how_it_did(finished):
    card = json.loads(Path(finished.model, "model.json").read_text())
    assert card["version"] == raygleason.__version__ and card["metrics"]["ci"] == finished.metrics["ci"]
    assert card["slides_per_grade"] == {"3+3": 3, "3+4": 6, "4+3": 6, "4+4": 3}
    assert card["slides_per_site"] == {"north": 6, "south": 6, "west": 6}


def test_corrected_coordinates_train_the_folds_again(original, tmp_path):
    features = shutil.copytree(original[0], tmp_path / "features")
    before = raygleason.train(features, original[1], tmp_path / "run", overrides=FAST).predictions
    with h5py.File(next(features.iterdir()), "r+") as file:
        file["coords"][:] = np.random.default_rng(0).permutation(file["coords"][()])
    after = raygleason.train(features, original[1], tmp_path / "run", overrides=FAST).predictions
    assert not np.allclose(before["p_4+3"], after["p_4+3"]) and (tmp_path / "run/previous/1/metrics.json").exists()
