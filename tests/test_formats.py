"""What a release saved must open in every later one.

Each folder in formats/ is a run that a release made from generated data, less its work folder and most of its pictures.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import raygleason
from raygleason.config.loading import load_config
from raygleason.config.schema import NO_ROBUSTNESS

FORMATS = Path(__file__).parent / "formats"
FROM_SLIDES = FORMATS / "1-slides"


@pytest.mark.parametrize(("name", "source"), [("1", "slide.npy"), ("1-slides", "slides/generated-0.svs")])
def test_a_released_model_grades_as_it_did_and_its_run_reports(name, source, tmp_path):
    saved = FORMATS / name
    run = shutil.copytree(saved / "run", tmp_path / "run")
    graded = raygleason.predict(saved / source, run / "model", tmp_path / "out")
    assert graded.predictions["p_4+3"][0] == pytest.approx(pd.read_csv(saved / "expected.csv")["p_4+3"][0], abs=1e-4)
    assert pd.read_parquet(run / "slides.parquet")["slide_id"][0] in Path(raygleason.report(run)).read_text()


def test_a_released_run_keeps_its_pictures_exports_and_is_graded_again(tmp_path):
    run = shutil.copytree(FROM_SLIDES / "run", tmp_path / "run")
    page = Path(raygleason.report(run)).read_text()
    shown = [file for file in run.glob("pictures/**/*.jpg") if file.name != "overview.jpg"]
    assert len(shown) == 5 and all(json.dumps(str(file.relative_to(run))) in page for file in shown)
    assert [len(raygleason.export(run, kind, tmp_path / kind)) for kind in ("qupath", "trident", "stamp")] == [8] * 3
    graded = raygleason.predict(run, run / "model", tmp_path / "out")
    assert graded.predictions["seen_in_training"].all() and list(tmp_path.glob("out/pictures/why/*/telling.jpg"))


@pytest.mark.parametrize("slide_id", ["generated-0", "generated-1"])
def test_the_papers_patches_and_embeddings_are_the_releases(slide_id, tmp_path):
    small = {"finetune.epochs": 0, "tiling.size": 32, "selection.max_patches": 6, "encoder.precision": "fp32"}
    ours = raygleason.embed(FROM_SLIDES / f"slides/{slide_id}.svs", tmp_path, config="paper-gs7", overrides=small)
    ours, theirs = ours.embeddings(), pd.read_parquet(next(FROM_SLIDES.glob(f"run/embeddings/{slide_id}-*")))
    pd.testing.assert_frame_equal(ours.drop(columns="embedding"), theirs.drop(columns="embedding"))
    # Another CPU rounds a few pixels the other way in Reinhard's transfer. Another patch would differ by far more.
    ours, theirs = np.stack(ours["embedding"]), np.stack(theirs["embedding"])
    assert (np.linalg.norm(ours - theirs, axis=1) < 0.01 * np.linalg.norm(theirs, axis=1)).all()


def test_a_model_of_format_2_reads_slides_as_it_did_and_its_run_opens_whole(tmp_path):
    run = shutil.copytree(FORMATS / "2/run", tmp_path / "run")
    expected = pd.read_csv(FORMATS / "2/expected.csv")
    from_slide = raygleason.predict(FORMATS / "2/slide.svs", run / "model", tmp_path / "slide").predictions
    from_run = raygleason.predict(run, run / "model", tmp_path / "out").predictions.query(
        "slide_id == 'generated-2-008'"
    )
    for graded in (from_slide, from_run):
        np.testing.assert_allclose(graded[expected.columns], expected, atol=5e-3)
    page = Path(raygleason.report(run)).read_text()
    assert "Reinhard" in page and "Gaussian" not in page and "another scanner" not in page
    assert load_config(run / "config.yaml").robustness == NO_ROBUSTNESS
    assert len(raygleason.export(run, "trident", tmp_path / "trident")) == 12


def test_a_model_of_format_2_refuses_todays_embeddings_and_their_exports(tmp_path):
    raygleason.embed(FORMATS / "2/slide.svs", tmp_path / "run", overrides={"encoder.precision": "fp32"})
    raygleason.export(tmp_path / "run", "trident", tmp_path / "trident")
    for source in ("run", "trident"):
        with pytest.raises(raygleason.InputError, match=r"smooth0\.7"):
            raygleason.predict(tmp_path / source, FORMATS / "2/run/model", tmp_path / f"from-{source}")
