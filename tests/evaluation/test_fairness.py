"""Figures must not flatter the model, or its rivals."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import raygleason
from raygleason.cohort.grade import Grade
from raygleason.models.baselines import pooled
from raygleason.models.baselines.attention import AttentionModel
from raygleason.models.calibration import Calibration
from raygleason.models.training_set import TrainingSet
from tests.cohorts import FAST, write_cores, write_features

pytestmark = pytest.mark.usefixtures("folds_in_process")


def test_baselines_get_the_same_slides_an_ensemble_and_a_calibration(tmp_path, monkeypatch):
    seen, calibrated = {"ridge": [], "attention": [], "logistic": []}, []

    def spy(owner, name, log, size):
        plain = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **more: (log.append(size(*args)), plain(*args, **more))[1])

    spy(pooled, "fit_ridge", seen["ridge"], lambda features, *_: len(features))
    spy(AttentionModel, "train", seen["attention"], lambda slides, held_out, *_: list((~held_out).sum(axis=0)))
    spy(pooled.LogisticRegression, "fit", seen["logistic"], lambda model, features, *_: len(features))
    spy(TrainingSet, "calibration", calibrated, lambda slides, scores: np.isfinite(scores).sum())
    features, labels = write_features(tmp_path, {"3+3": 20, "3+4": 14, "4+3": 6, "4+4": 20})
    settings = FAST | {"cv.baselines": True, "train.epochs": 3}
    result = raygleason.train(features, labels, tmp_path / "run", overrides=settings)
    # Each of 2 folds has the 40 slides of other grades and 10 of its own, and each of 5 members four fifths of those.
    assert seen == {"ridge": [40] * 10, "logistic": [40] * 10, "attention": [[40] * 5] * 2} and calibrated == [50] * 6
    majority = pd.read_parquet(tmp_path / "run/baselines.parquet").query("baseline == 'majority'")
    assert set(majority["p_4+3"]) == {0.3} and result.metrics["baselines"]["majority"]["auc"] == 0.5


def test_the_ridges_target_keeps_the_order_of_the_grade_groups():
    scores = [(1, (3, 3)), (2, (3, 4)), (3, (4, 3)), (4, (3, 5)), (4, (4, 4)), (4, (5, 3)), (5, (4, 5)), (5, (5, 5))]
    grades = [Grade(*each) for each in scores]
    assert all(a.severity < b.severity for a in grades for b in grades if a.group < b.group)


@pytest.mark.parametrize("kind", ["patterns", "graph"])
def test_patients_who_tuned_the_extractor_never_calibrate_or_stop_a_model(kind, tmp_path, monkeypatch):
    import h5py

    features, labels, _ = write_cores(tmp_path, {"3+3": 12, "4+4": 12, "0+0": 10})
    for number in (*range(4), *range(12, 16)):
        with h5py.File(features / f"core-0-{number}.h5", "r+") as file:
            file.attrs["tuned_its_encoder"] = True
    held_out, plain, sizes, fit = [], TrainingSet.held_out, [], Calibration.fit

    def spy(slides, *arguments):
        found = plain(slides, *arguments)
        held_out.append((slides.finetuned.sum(), (found.any(axis=1) == ~slides.finetuned).all()))
        return found

    monkeypatch.setattr(TrainingSet, "held_out", spy)
    monkeypatch.setattr(
        Calibration, "fit", lambda scores, *rest, **more: (sizes.append(len(scores)), fit(scores, *rest, **more))[1]
    )
    settings = FAST | {"model.kind": kind, "train.epochs": 2}
    raygleason.train(features, labels, tmp_path / "run", task="isup", overrides=settings)
    assert set(held_out) == {(8, True)} and set(sizes) == {13}


def test_folds_by_site_compare_within_folds_and_name_a_fold_that_lacked_a_class(tmp_path):
    features, labels = write_features(tmp_path, {"3+3": 9, "3+4": 9, "4+4": 4})
    table = pd.read_csv(labels)
    table.assign(site=table["site"].where(table["gleason"] != "4+4", "site0")).to_csv(labels, index=False)
    settings = FAST | {"cv.group_by": "site", "cv.folds": 3}
    result = raygleason.train(features, labels, tmp_path / "run", task="isup", overrides=settings)
    assert result.metrics["auc_within_folds"] and [f["trained_without"] for f in result.metrics["folds"]] == [
        ["4"],
        [],
        [],
    ]
    assert "Fold 0 was trained without any slide of class 4" in Path(result.report).read_text()


def test_a_nan_loss_is_an_error(tmp_path):
    features, labels = write_features(tmp_path, {"3+4": 6, "4+3": 6})
    with pytest.raises(raygleason.RaygleasonError, match="loss of fold 0 became NaN"):
        raygleason.train(features, labels, tmp_path / "run", overrides=FAST | {"train.learning_rate": 1e30})
    assert not (tmp_path / "run/metrics.json").exists()


@pytest.mark.parametrize(
    ("ids", "shared", "left_out", "checked"),
    [("man-{}", False, 1, True), ("man-{}", True, 0, False), ("TCGA-AB-{:04d}", True, 1, True)],
)
def test_another_slide_of_a_training_patient_is_left_out_or_the_result_says_it_may_not_be(
    ids, shared, left_out, checked, tmp_path
):
    counts = {"3+4": 6, "4+3": 6}
    first = write_cores(tmp_path / "first", counts, patients=[ids.format(n) for n in range(12)])
    second = write_cores(tmp_path / "second", counts, seed=1, patients=[ids.format(n) for n in range(11, 23)])
    model = raygleason.train(*first[:2], tmp_path / "run", overrides=FAST).model
    model = shutil.copytree(model, tmp_path / "shared") if shared else model
    result = raygleason.predict(second[0], model, tmp_path / "out", second[1])
    assert (result.metrics["left_out"], result.metrics["patients_checked"]) == (["core-1-0"] * left_out, checked)
    assert ("Overlap with the training patients is unknown" in Path(result.report).read_text()) != checked
    assert ids[:4] not in Path(model, "model.json").read_text()
