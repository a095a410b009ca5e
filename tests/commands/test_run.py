"""The main job, on a real Ray."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import ray

import raygleason
from raygleason.cluster.session import Session
from raygleason.features.files import FeatureFile
from raygleason.pipeline.cross_validate import FoldJob
from raygleason.slides.generated import draw_slide, write_slide
from tests.cluster.servers import wait_until
from tests.cohorts import QUICK, SLIDE_SIZE, cli, mtimes, options, write_features
from tests.slides.files import overwrite_tile, write_aperio


def test_a_run_folder_holds_what_the_manual_says(finished):
    out, metrics = Path(finished.out), finished.metrics
    assert set(finished.slides["status"]) == {"ok"} and len(finished.slides) == 18
    embeddings = pd.read_parquet(out / "embeddings")
    assert list(embeddings) == [
        "slide_id",
        "x",
        "y",
        "size",
        "blue_ratio",
        "embedding",
        "tissue",
        "view",
        "view_embedding",
    ]
    assert len(embeddings) == finished.slides["selected_patches"].sum() and set(embeddings["size"]) == {256}
    assert {"slide_id", "patient_id", "fold", "label", "predicted", "p_3+4", "p_4+3"} <= set(finished.predictions)
    assert (metrics["task"], metrics["grouping"], metrics["n_slides"], metrics["n_patients"]) == (
        "gs7",
        "patient",
        12,
        12,
    )
    assert metrics["ci"]["auc"][0] <= metrics["auc"] and metrics["auc"] > 0.8 and len(metrics["folds"]) == 3
    assert set(metrics["baselines"]) == {"majority", "logistic", "ridge", "attention_mil"}
    assert "paper_protocol" not in metrics and (out / "report.html").exists()


def test_the_model_folder_names_nobody_and_holds_no_pickle(finished):
    files = list(Path(finished.model).iterdir())
    assert {file.suffix for file in files} == {".json", ".safetensors"}
    assert not any(word in file.read_bytes() for file in files for word in (b"generated-", b"patient-"))
    encoder = json.loads(Path(finished.model, "model.json").read_text())["recipe"]["encoder"]
    assert encoder["sha256"] and encoder["settings"]["revision"]


def test_the_same_command_again_redoes_nothing(cohort, finished, tmp_path):
    out = shutil.copytree(finished.out, tmp_path / "out")
    before = mtimes(out) | mtimes(out, "work/folds/*/*/*")
    done = cli("run", cohort[0], "--labels", cohort[1], "--out", out, "--config", out / "config.yaml")
    assert done.returncode == 0 and mtimes(out) | mtimes(out, "work/folds/*/*/*") == before
    pd.testing.assert_frame_equal(pd.read_parquet(out / "predictions.parquet"), finished.predictions)


def test_embedding_again_leaves_a_finished_run_whole(cohort, finished, tmp_path):
    out = shutil.copytree(finished.out, tmp_path / "out")
    raygleason.embed(cohort[0], out, overrides=QUICK | {"cluster.cpus": 1})
    assert (out / "metrics.json").exists() and pd.read_parquet(out / "slides.parquet").equals(finished.slides)


def test_isup_without_patients_is_ordinal_and_folded_by_slide(tmp_path):
    features, labels = write_features(tmp_path, dict.fromkeys(["0+0", "3+3", "3+4", "4+3", "4+4", "4+5"], 9))
    pd.read_csv(labels).drop(columns="patient_id").to_csv(labels, index=False)
    metrics = raygleason.train(features, labels, tmp_path / "out", task="isup", overrides=QUICK).metrics
    assert (metrics["grouping"], metrics["n_patients"]) == ("slide", None) and metrics["kappa"] > 0.8


def test_grades_that_mean_nothing_score_near_chance_while_the_papers_protocol_flatters(tmp_path):
    features, labels = write_features(tmp_path, {"3+4": 50, "4+3": 50}, slides_each=2, signal=0)
    metrics = raygleason.train(
        features, labels, tmp_path / "out", config="paper-gs7", overrides={"train.epochs": 30}
    ).metrics
    assert 0.35 < metrics["auc"] < 0.65 and metrics["paper_protocol"]["accuracy"] > metrics["accuracy"] + 0.05


def test_stale_output_is_never_reused_and_a_bad_slide_fails_alone(cohort, finished, tmp_path, running_ray):
    slides, out = shutil.copytree(cohort[0], tmp_path / "slides"), shutil.copytree(finished.out, tmp_path / "out")
    replaced, cut, removed, *_ = sorted(slides.iterdir())
    write_slide(replaced, draw_slide(4, 4, 99, SLIDE_SIZE)[0])
    cut.write_bytes(cut.read_bytes()[:20_000])
    removed.unlink()
    write_slide(
        slides / "speck.svs",
        np.pad(draw_slide(3, 3, 0)[0][900:1000, 900:1000], ((600,) * 2, (600,) * 2, (0, 0)), constant_values=242),
    )
    before = mtimes(out)

    result = raygleason.embed(slides, out, overrides=QUICK)
    assert list(result.failed["slide_id"]) == [cut.stem, "speck"] and "tissue" in result.failed["reason"].iloc[1]
    assert len(mtimes(out).items() & before.items()) == 15 and len(mtimes(out)) == 16
    assert set(result.embeddings()["slide_id"]) == set(result.slides.query("status == 'ok'")["slide_id"])
    assert not (out / "metrics.json").exists() and (out / "previous/1/model/model.json").exists()

    coarser = raygleason.embed(replaced, out, overrides=QUICK | {"tiling.mpp": 1.0}).embeddings()
    assert set(coarser["size"]) == {128} and set(coarser["slide_id"]) == {replaced.stem}
    raygleason.embed(cohort[0], out, overrides=QUICK)
    assert mtimes(out) == before


def test_ten_folds_of_unequal_length_on_three_workers(tmp_path, running_ray, monkeypatch):
    monkeypatch.setattr("raygleason.pipeline.inputs.MAX_BYTES_WITHOUT_RAY", 0)
    monkeypatch.setattr("raygleason.pipeline.predict.MAX_SLIDES_WITHOUT_RAY", 0)
    features, labels = write_features(tmp_path, {"3+4": 13, "4+3": 11, "4+4": 5}, slides_each=3)
    (features / "s0-0.npy").write_bytes(b"broken")
    with monkeypatch.context() as patch:
        patch.setattr(FeatureFile, "read", lambda *_: pytest.fail("the driver read a feature file"))
        result = raygleason.train(features, labels, tmp_path / "out", overrides=QUICK | {"cv.folds": 10})
        graded = raygleason.predict(features, result.model, tmp_path / "graded")
    folds = pd.DataFrame(result.metrics["folds"])
    assert len(folds) == 10 and folds["n_slides"].nunique() > 1 and result.metrics["auc"] > 0.9
    assert list(result.failed["slide_id"]) == ["s0-0"] and graded.predictions["seen_in_training"].sum() == 56


def test_a_rerun_opens_only_the_feature_files_that_changed(cohort, finished, tmp_path, monkeypatch):
    out, opened, read = shutil.copytree(finished.out, tmp_path / "out"), [], FeatureFile.read
    monkeypatch.setattr(FeatureFile, "read", lambda file, *rest: (opened.append(file.slide_id), read(file, *rest))[1])
    monkeypatch.setattr(Session, "_start", lambda _: pytest.fail("Ray was started"))
    raygleason.train(out, cohort[1], out)
    assert opened == []
    min(out.glob("embeddings/*.parquet")).touch()
    pd.testing.assert_frame_equal(raygleason.train(out, cohort[1], out).predictions, finished.predictions)
    assert opened == ["generated-1-000"]


def test_damaged_tiles_are_counted_and_their_patches_left_out(tmp_path):
    overwrite_tile(write_aperio(tmp_path / "a.svs"), 0, 6, "garbage")
    result = raygleason.embed(tmp_path / "a.svs", tmp_path / "out", config="graph")
    [slide] = result.slides.itertuples()
    assert (slide.damaged_tiles, slide.selected_patches) == (1, 8) and "Damaged tiles: 1" in slide.reason
    assert result.embeddings().query("x < 512 and y < 512").empty


def test_embedding_settings_cannot_be_changed_in_training(cohort, finished, tmp_path):
    with pytest.raises(raygleason.InputError, match=r"tiling\.mpp is fixed at 2"):
        raygleason.train(finished.out, cohort[1], tmp_path, overrides={"tiling.mpp": 0.5})


def test_too_few_patients_are_refused_before_any_work(cohort, tmp_path):
    done = cli("run", cohort[0], "--labels", cohort[1], "--out", tmp_path / "out")
    assert done.returncode == 2 and "cv.folds=6" in done.stderr and not (tmp_path / "out").exists()


def test_every_real_file_is_embedded_or_named_with_its_cause(data, tmp_path):
    done = cli("embed", data / "slides", "--out", tmp_path, *options({"selection.max_patches": 4}))
    slides = pd.read_parquet(tmp_path / "slides.parquet").set_index("slide_id")
    assert done.returncode == 3 and "Traceback" not in done.stderr and "raylet" not in done.stderr
    assert set(slides.query("selected_patches == 4").index) == {
        "006f6aa35a78965c92fffd1fbd53a058",
        "CMU-1-Small-Region",
    }
    assert len(slides) == 9 and (slides.query("status != 'ok'")["reason"].str.len() > 30).all()


@pytest.mark.slow
def test_an_interrupted_call_gives_the_callers_ray_its_cores_back(tmp_path, running_ray, monkeypatch):
    def interrupt_once_training(job):
        if not ray.available_resources().get("CPU"):
            raise KeyboardInterrupt
        return 0

    monkeypatch.setattr(FoldJob, "steps_done", interrupt_once_training)
    features, labels = write_features(tmp_path, {"3+4": 6, "4+3": 6})
    with pytest.raises(KeyboardInterrupt):
        raygleason.train(
            features, labels, tmp_path / "out", overrides=QUICK | {"train.epochs": 9999, "cluster.gpus": 0}
        )
    assert wait_until(lambda: ray.available_resources().get("CPU") == 3)
