"""The questions that a study can ask, and the models that answer them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import raygleason
from raygleason.config.loading import load_config
from raygleason.labels.endpoint import in_order
from raygleason.messages.errors import InputError
from tests.cohorts import FAST, write_cores, write_features

pytestmark = pytest.mark.usefixtures("folds_in_process")
MIXED = {"0+0": 12, "3+3": 12, "3+4": 12, "4+4": 12}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Features whose first follows the grade, and a table with columns that follow it too."""
    features, labels = write_features(tmp_path_factory.mktemp("study"), MIXED)
    table = pd.read_csv(labels)
    relapse = table["gleason"].isin(["3+4", "4+4"]).map({True: "YES", False: "NO"})
    kind = table["gleason"].map({"benign": "b", "3+3": "c", "3+4": "c", "4+4": "a"})
    return features, table.assign(relapse=relapse, kind=kind)


def test_significant_is_group_2_and_up(study, tmp_path):
    result = raygleason.train(*study, tmp_path, task="significant", overrides=FAST)
    labels = result.predictions.merge(study[1], on="slide_id").groupby("gleason")["label"].unique().map(list)
    assert labels.to_dict() == {
        "benign": ["insignificant"],
        "3+3": ["insignificant"],
        "3+4": ["significant"],
        "4+4": ["significant"],
    }
    assert result.metrics["auc"] > 0.9 and list(result.metrics["by_grade"]) == ["benign", "3+3", "3+4", "4+4"]
    rows = result.predictions.merge(study[1], on="slide_id").query("gleason == '3+4'")
    agreement = result.metrics["by_grade"]["3+4"]
    assert agreement["agreement"] == pytest.approx((rows["predicted"] == "significant").mean())
    assert agreement["same_group"] == pytest.approx((rows["predicted_isup"] == 2).mean())
    assert agreement["ci"][0] < agreement["agreement"] <= agreement["ci"][1] and sum(agreement["called"].values()) == 12


def test_a_column_is_learned_without_the_grades(study, tmp_path):
    features, table = study
    tables = {"with": table, "nonsense": table.assign(gleason="9+9"), "without": table.drop(columns="gleason")}
    results = [
        raygleason.train(features, t, tmp_path / n, task="column:relapse", overrides=FAST) for n, t in tables.items()
    ]
    assert len({Path(each.model, "fold-0.safetensors").read_bytes() for each in results}) == 1
    assert results[0].metrics["classes"] == ["NO", "YES"] and results[0].metrics["auc"] > 0.9
    assert json.loads(Path(results[0].model, "model.json").read_text())["model"]["kind"] == "pooled"


@pytest.mark.parametrize("kind", ["pooled", "attention"])
def test_three_classes_need_have_no_order(kind, study, tmp_path):
    table = study[1].query("gleason != '3+4'")
    table = table.assign(kind=lambda rows: rows["kind"].replace("c", "<b>$\\oops$"))
    for row in table.itertuples():  # each class has a feature of its own
        own = np.random.default_rng(row.Index).normal(size=(20, 6)) + 2 * np.eye(6)[ord(row.kind[0]) % 5]
        np.save(tmp_path / f"{row.slide_id}.npy", own.astype("f"))
    settings = FAST | {"model.kind": kind}
    result = raygleason.train(tmp_path, table, tmp_path / "run", task="column:kind", overrides=settings)
    assert result.metrics["kappa"] > 0.9 and "<b>$" not in Path(result.report).read_text() + result._repr_html_()
    again = raygleason.predict(tmp_path, result.model, tmp_path / "again").predictions.merge(table, on="slide_id")
    assert (again["predicted"] == again["kind"]).all() and result.patients is result.metrics["by_patient"] is None


def test_values_are_read_as_people_write_them(study, tmp_path):
    features, table = study
    written = np.where(table.index % 2, table["relapse"].str.lower(), table["relapse"] + " ")
    table = table.assign(relapse=np.where(table.index < 3, ["[Discrepancy]", "", "n/a"] * 16, written))
    checked = raygleason.check(features, table, task="column:Relapse")
    assert checked.slides_per_grade == {"YES": 24, "no": 21} and (checked.slides["status"] == "skipped").sum() == 3
    settings = FAST | {"labels.classes": ["yes", "no"]}
    model = raygleason.train(features, table, tmp_path / "run", task="column:relapse", overrides=settings)
    assert model.metrics["classes"] == ["yes", "no"]

    other = write_features(tmp_path, {"3+3": 4, "4+4": 4}, seed=1)[0], pd.read_csv(tmp_path / "labels.csv")
    coded = other[1].assign(bcr=1.0 * (other[1]["gleason"] == "4+4"), patient_id=lambda rows: "x" + rows["patient_id"])
    found = raygleason.predict(
        other[0], model.model, tmp_path / "out", coded, task="column:bcr", overrides=["labels.codes={0: NO, 1: YES}"]
    )
    assert found.metrics["auc"] == 1
    unlabelled = raygleason.predict(other[0], model.model, tmp_path / "new", coded[["slide_id", "patient_id"]])
    assert unlabelled.metrics is None and len(unlabelled.patients) == 8


@pytest.mark.parametrize(
    "ordered",
    [["NO", "YES"], ["0", "1"], ["negative", "detected"], ["low", "high"], ["no relapse", "early"], ["T2", "T10"]],
)
def test_the_positive_class_comes_last(ordered):
    assert in_order(ordered[::-1]) == ordered


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("column:relaps", {}, "no column is called 'relaps'.*such as 'relapse'"),
        ("column:slide_id", {}, "2 to 20 classes, and slide_id has 48"),
        ("column:relapse", {"model.kind": "patterns"}, "learns from grades"),
        ("column:kind", {"model.kind": "graph"}, "3 unordered classes"),
        ("isup", {"threshold.sensitivity": 0.9}, "two classes"),
        ("relapse", {}, "no task 'relapse'.*column:NAME"),
        ("cancer", {"cv.test_sites": ["elsewhere"]}, "The sites are site0, site1, site2"),
    ],
)
def test_what_cannot_be_learned_is_refused(task, settings, message, study, tmp_path):
    with pytest.raises(InputError, match=message):
        raygleason.train(*study, tmp_path, task=task, overrides=FAST | settings)


def test_a_columns_settings_do_not_follow_it_to_another_task():
    column = load_config(None, {"task": "column:relapse", "labels.classes": ["a", "b"], "labels.codes": {"1": "a"}})
    grades = load_config(column, {"task": "isup"})
    assert (column.model.kind, grades.model.kind, grades.labels.classes) == ("pooled", "patterns", None)
    assert column.labels.codes and not load_config(column, {"task": "column:other"}).labels.codes


@pytest.mark.parametrize("task", ["gs7", "isup"])
def test_each_baseline_can_be_the_saved_model(task, tmp_path):
    features, labels, _ = write_cores(tmp_path, {"0+0": 6, "3+4": 8, "4+3": 8})
    settings = FAST | {"cv.test_share": 0.4, "train.epochs": 4}
    raygleason.train(features, labels, tmp_path / "ours", task=task, overrides=settings | {"cv.baselines": True})
    baselines = pd.read_parquet(tmp_path / "ours/baselines.parquet").set_index(["baseline", "slide_id"])
    for name, kind in {
        "ridge": {"model.kind": "pooled"},
        "logistic": {"model.kind": "pooled", "pooled.estimator": "logistic"},
        "attention_mil": {"model.kind": "attention"},
    }.items():
        model = raygleason.train(features, labels, tmp_path / name, task=task, overrides=settings | kind).model
        graded = raygleason.predict(features, model, tmp_path / f"{name}-graded")
        theirs = baselines.loc[name].filter(regex="^p_")
        np.testing.assert_allclose(
            graded.predictions.set_index("slide_id").loc[theirs.index, theirs.columns], theirs, atol=1e-6
        )
        assert np.isfinite(graded.evidence()["evidence"]).all() and graded.evidence()["evidence"].std() > 0


@pytest.mark.parametrize("task", ["cancer", "significant", "column:relapse"])
def test_shuffled_labels_score_chance(task, tmp_path):
    features, labels = write_features(tmp_path, {"0+0": 50, "3+3": 20, "4+4": 50}, slides_each=2)
    table = pd.read_csv(labels)
    men = table.groupby("patient_id")["gleason"].first()
    table["gleason"] = table["patient_id"].map(pd.Series(np.random.default_rng(0).permutation(men), men.index))
    table["relapse"] = table["gleason"] == "4+4"
    metrics = raygleason.train(features, table, tmp_path / "run", task=task, overrides=FAST | {"cv.folds": 3}).metrics
    assert metrics["unit"] == "patient" and metrics["ci"]["auc"][0] < 0.5 < metrics["ci"]["auc"][1]
