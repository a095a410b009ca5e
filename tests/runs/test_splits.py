import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import raygleason
from raygleason.config.loading import load_config
from raygleason.features.recipe import FinetunePatients
from raygleason.messages.errors import InputError
from raygleason.runs.folder import RunFolder
from raygleason.runs.splits import finetune_patients, finetune_slides, plan_folds
from tests.cohorts import FAST, cli, records, write_features

MIXED = {"3+3": 10, "3+4": 20, "4+3": 15, "4+4": 8, "4+5": 12, "5+5": 2}


def plan(slides, excluded=None, **overrides):
    return plan_folds(slides, excluded or FinetunePatients(), load_config(None, overrides))


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(2, 10), st.integers(0, 20), st.integers(0, 20), st.integers(1, 3), st.integers(0, 99))
def test_folds_are_grouped_by_patient_and_stratified(folds, low, high, slides_each, seed):
    table = plan(records({"3+4": folds + low, "4+3": folds + high}, slides_each), **{"cv.folds": folds, "seed": seed})
    assert (table.groupby("patient_id")["fold"].nunique() == 1).all()
    counts = table.groupby(["label", "fold"])["patient_id"].nunique().unstack()
    assert counts.shape == (2, folds) and ((counts.max(axis=1) - counts.min(axis=1)) <= 1).all()


def test_a_test_patients_other_grades_and_copies_stay_in_his_fold():
    slides = records(MIXED)
    slides[0].patient_id = slides[10].patient_id
    slides[11].fingerprints = slides[30].fingerprints
    table = plan(slides)
    assert table["fold"][0] == table["fold"][10] >= 0 and not table["scored"][0]
    assert table["fold"][11] == table["fold"][30]


def test_fewer_sites_than_folds_gives_a_fold_for_each_site():
    table = plan(records(MIXED, sites=4), **{"cv.group_by": "site"})
    assert sorted(table.groupby("site")["fold"].unique().map(list)) == [[0], [1], [2], [3]]


def test_too_few_patients_are_refused_with_the_counts_and_the_setting():
    with pytest.raises(InputError, match=r"3\+4 has 12, 4\+3 has 4.*cv.folds=4"):
        plan(records({"3+4": 12, "4+3": 4}, slides_each=3))


@pytest.mark.parametrize(
    ("task", "tuning"), [("gs7", {3: 10, 4: 8}), ("low-high", {3: 5, 4: 4, 5: 1}), ("isup", {3: 5, 4: 4, 5: 1})]
)
def test_no_patient_who_tunes_the_extractor_is_scored(task, tuning):
    slides, config = records(MIXED, slides_each=2), load_config(None, {"cv.folds": 3, "task": task})
    chosen = finetune_slides(slides, config)
    assert chosen.groupby("pattern")["patient_id"].nunique().to_dict() == tuning
    assert chosen["validate"].any() and (chosen.groupby("patient_id")["validate"].nunique() == 1).all()
    # A later table may spell the patients differently.
    for record in slides:
        record.patient_id = record.patient_id.upper()
    scored = plan_folds(slides, finetune_patients(chosen), config).query("scored")
    assert not set(scored["patient_id"].str.lower()) & set(chosen["patient_id"])


def with_column(tmp_path, name, values, slides_each=1):
    features, labels = write_features(tmp_path, {"3+4": 12, "4+3": 12}, slides_each)
    table = pd.read_csv(labels)
    table.assign(**{name: np.resize(values, len(table))}).to_csv(labels, index=False)
    return features, labels, tmp_path / "run"


def test_a_tables_own_folds_are_used(tmp_path, folds_in_process):
    arguments = with_column(tmp_path, "fold", ["1", "2", "10", ""])
    result = raygleason.train(*arguments, overrides=FAST)
    given = pd.read_csv(arguments[1]).dropna(subset="fold").set_index("slide_id")["fold"]
    assert result.predictions.set_index("slide_id")["fold"].to_dict() == given.to_dict()
    assert result.metrics["fold_source"] == "fold" and "own 3 folds" in Path(result.report).read_text()


def test_a_fixed_test_set_is_scored_and_never_trained_on(tmp_path, folds_in_process):
    features, labels, out = with_column(tmp_path, "split", ["train", "test", "train", ""])
    result = raygleason.train(features, labels, out, overrides=FAST | {"cv.baselines": True})
    tested = pd.read_csv(labels).query("split == 'test'")["slide_id"]
    baselines = RunFolder.at(out).read_table("baselines")
    assert set(result.predictions["slide_id"]) == set(baselines["slide_id"]) == set(tested)
    assert (result.slides["status"] == "skipped").sum() == 6
    assert "Fixed test set of 6" in Path(result.report).read_text()
    again = raygleason.predict(features, result.model, tmp_path / "again", labels).predictions
    assert again["seen_in_training"].sum() == 12 and not again["seen_in_training"][again["slide_id"].isin(tested)].any()

    for slide_id in tested:
        np.save(features / f"{slide_id}.npy", np.random.default_rng(0).normal(9, 30, (30, 12)))
    tampered = raygleason.train(features, labels, tmp_path / "tampered", overrides=FAST)
    assert len({Path(each.model, "fold-0.safetensors").read_bytes() for each in (result, tampered)}) == 1


@pytest.mark.parametrize(("name", "values"), [("split", ["train", "test"]), ("fold", [0, 1])])
def test_a_patient_on_both_sides_is_refused_with_his_rows(name, values, tmp_path):
    with pytest.raises(InputError, match=rf"12 patients.*{name} column.*rows 3 \(\w+\), 4 \(\w+\)"):
        raygleason.train(*with_column(tmp_path, name, values, slides_each=2))


def test_labels_given_twice_are_joined(tmp_path):
    features, labels = write_features(tmp_path, {"3+4": 3, "4+3": 2}, slides_each=2)
    table = pd.read_csv(labels)
    table[["patient_id", "gleason"]].drop_duplicates().to_csv(tmp_path / "patients.csv", index=False)
    table[["patient_id", "slide_id"]].to_csv(tmp_path / "slides.csv", index=False)
    done = cli("check", features, "--labels", tmp_path / "patients.csv", "--labels", tmp_path / "slides.csv", "--json")
    assert json.loads(done.stdout)["slides_per_grade"] == {"3+4": 4, "4+3": 3}
