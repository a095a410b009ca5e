"""Whose the labels are, how patients are split, and where the threshold lies."""

import numpy as np
import pandas as pd
import pytest

import raygleason
from raygleason.evaluation.threshold import cases_needed, choose_threshold
from raygleason.models.kinds import model_class
from tests.cohorts import FAST, write_cores, write_features

pytestmark = pytest.mark.usefixtures("folds_in_process")


def biopsy_sets(folder, seed):
    """12 men with cancer in one core of four, and 12 with none: a table of patients, one of slides, and the truth."""
    patients = [f"{seed}-{n}" for n in (*range(12), *np.repeat(range(12), 3), *np.repeat(range(12, 24), 4))]
    features, labels, _ = write_cores(folder, {"4+4": 12, "0+0": 84}, seed, patients=patients)
    cores = pd.read_csv(labels)
    return features, [cores.groupby("patient_id")["gleason"].max().to_frame(), cores.drop(columns="gleason")], cores


@pytest.mark.parametrize("kind", ["patterns", "attention", "pooled"])
def test_a_patients_grade_is_not_taught_to_his_benign_cores(kind, tmp_path, monkeypatch):
    (features, tables, _), (new, new_tables, cores) = biopsy_sets(tmp_path / "a", 0), biopsy_sets(tmp_path / "b", 1)
    called, rows_fitted, model = {}, [], model_class(kind)
    fit = model.fit
    monkeypatch.setattr(
        model, "fit", lambda slides, *rest: (rows_fitted.append(len(slides.bags)), fit(slides, *rest))[1]
    )
    for level in ("auto", "slide"):
        settings = FAST | {"model.kind": kind, "labels.level": level}
        result = raygleason.train(features, tables, tmp_path / level, task="cancer", overrides=settings)
        graded = raygleason.predict(new, result.model, tmp_path / f"{level}-new", new_tables)
        rows = graded.predictions.merge(cores, on="slide_id")
        called[level] = rows.groupby("gleason")["p_cancer"].mean()
        if level == "auto":
            assert result.metrics["unit"] == graded.metrics["unit"] == "patient"
            assert (result.metrics["n_slides"], result.metrics["n_patients"], len(result.patients)) == (96, 24, 24)
            assert graded.metrics["accuracy"] == pytest.approx(
                (graded.patients["predicted"] == graded.patients["label"]).mean()
            )
            assert graded.metrics["auc"] > 0.75
    assert called["auto"]["0+0"] < called["slide"]["0+0"] < 0.5 < called["auto"]["4+4"]
    assert rows_fitted == [12, 12, 48, 48]


def test_slides_that_differ_keep_their_own_grades_unless_told(tmp_path):
    features, _, cores = biopsy_sets(tmp_path, 0)
    assert raygleason.check(features, cores).slides_per_grade == {"benign": 84, "4+4": 12}
    by_patient = raygleason.check(features, cores, overrides={"labels.level": "patient"})
    assert by_patient.slides_per_grade == {"benign": 48, "4+4": 48}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_features(tmp_path_factory.mktemp("cohort"), {"3+4": 45, "4+3": 45}, signal=0.25)


POOLED = FAST | {"model.kind": "pooled", "cv.folds": 3}


def test_the_folds_seed_is_apart_from_the_weights(cohort, tmp_path):
    seeds = {"a": {"cv.seed": 1}, "b": {"cv.seed": 1, "seed": 2}, "c": {"seed": 2}, "d": {"seed": 1}}
    a, b, c, d = (raygleason.train(*cohort, tmp_path / n, overrides=POOLED | s).predictions for n, s in seeds.items())
    assert a["fold"].equals(b["fold"]) and a["fold"].equals(d["fold"]) and not b["fold"].equals(c["fold"])
    assert not np.allclose(a["p_4+3"], b["p_4+3"])


def test_repeats_have_other_folds_and_the_metrics_are_their_mean(cohort, tmp_path):
    from sklearn.metrics import roc_auc_score

    once, thrice = (raygleason.train(*cohort, tmp_path / str(n), overrides=POOLED | {"cv.repeats": n}) for n in (1, 3))
    pd.testing.assert_frame_equal(once.predictions, thrice.predictions)
    repeats = pd.read_parquet(tmp_path / "3/repeats.parquet").groupby("repeat")
    aucs = [roc_auc_score(rows["label"], rows["p_4+3"]) for _, rows in repeats]
    assert len({tuple(rows["fold"]) for _, rows in repeats}) == 3
    assert [each["auc"] for each in thrice.metrics["repeats"]] == pytest.approx(aucs)
    assert thrice.metrics["auc"] == pytest.approx(np.mean(aucs)) and "mean of 3 repeats" in repr(thrice)
    # They are the same patients, so repeating must not make the interval much narrower.
    assert np.ptp(thrice.metrics["ci"]["auc"]) > 0.7 * np.ptp(once.metrics["ci"]["auc"])


def test_a_test_set_can_be_drawn_or_be_whole_sites(cohort, tmp_path):
    drawn = raygleason.train(*cohort, tmp_path / "drawn", overrides=POOLED | {"cv.test_share": 0.2})
    assert drawn.predictions["label"].value_counts().tolist() == [9, 9] and drawn.metrics["fold_source"] == "split"
    sites = raygleason.train(*cohort, tmp_path / "sites", overrides=POOLED | {"cv.test_sites": ["site1"]})
    assert list(sites.predictions["site"]) == ["site1"] * 30
    again = raygleason.predict(cohort[0], sites.model, tmp_path / "again", cohort[1])
    assert again.metrics["n_slides"] == 30 and again.metrics["auc"] == pytest.approx(sites.metrics["auc"])


@pytest.mark.parametrize("metric", ["sensitivity", "specificity"])
@pytest.mark.parametrize(("level", "count"), [(0.9, 9), (0.9, 25), (0.8, 100), (0.5, 3)])
def test_a_threshold_reaches_its_level_on_new_cases_and_no_more_than_it_must(metric, level, count):
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], count)
    thresholds = np.array([choose_threshold(rng.random(2 * count), labels, metric, level) for _ in range(2000)])
    reached = np.mean(thresholds if metric == "specificity" else 1 - thresholds)  # of uniform probabilities
    assert count >= cases_needed(level) and level - 0.01 < reached < level + 1 / (count + 1)


@pytest.mark.parametrize("kind", ["patterns", "pooled"])
def test_the_threshold_is_stored_and_predict_uses_it(kind, cohort, tmp_path):
    settings = POOLED | {"model.kind": kind}
    plain = raygleason.train(*cohort, tmp_path / "plain", overrides=settings)
    result = raygleason.train(*cohort, tmp_path / "run", overrides=settings | {"threshold.sensitivity": 0.93})
    table, metrics = result.predictions, result.metrics
    assert ((table["predicted"] == "4+3") == (table["p_4+3"] >= table["threshold"])).all()
    assert metrics["ci"]["sensitivity"][1] > 0.93 and metrics["sensitivity"] > plain.metrics["sensitivity"]
    assert metrics["auc"] == plain.metrics["auc"] and metrics["ppv"] == pytest.approx(
        (table.query("predicted == '4+3'")["label"] == "4+3").mean()
    )

    assert (
        metrics["by_grade"]["4+3"]["called"]["4+3"] == metrics["confusion"][1][1] == round(45 * metrics["sensitivity"])
    )

    new = write_features(tmp_path, {"3+4": 20, "4+3": 20}, signal=0.25, seed=1)
    graded, threshold = (
        raygleason.predict(new[0], result.model, tmp_path / "out").predictions,
        metrics["threshold"]["value"],
    )
    assert threshold < 0.45 and graded["p_4+3"].between(threshold, 0.5).any()
    assert ((graded["predicted"] == "4+3") == (graded["p_4+3"] >= threshold)).all()
    with pytest.raises(raygleason.InputError, match=r"threshold\.sensitivity is fixed at 0\.93"):
        raygleason.predict(new[0], result.model, tmp_path / "other", overrides={"threshold.sensitivity": 0.5})


def test_too_few_cases_for_a_level_are_named(cohort, tmp_path, capfd):
    raygleason.train(*cohort, tmp_path, overrides=POOLED | {"threshold.specificity": 0.99})
    assert "takes 99 training slides of its class to set, and there are 30" in capfd.readouterr().err


def test_check_previews_a_split_and_two_splits_are_refused(cohort):
    settings = {"cv.test_share": 0.2}
    assert "Test slides: 3+4: 9, 4+3: 9." in " ".join(raygleason.check(*cohort, overrides=settings).notes)
    table = pd.read_csv(cohort[1]).assign(split=["train", "test"] * 45)
    [problem] = raygleason.check(cohort[0], table, overrides=settings).problems
    assert "its own split column, and cv.test_share" in problem


def test_a_split_of_barcodes_joins_tcgas_own_table(data):
    biotab = data / "tables/nationwidechildrens.org_clinical_patient_prad.txt"
    men = sorted({file.name[:12] for file in (data / "tcga-features").glob("TCGA*")})
    split = pd.DataFrame({"patient_id": men, "split": np.resize(["train", "train", "test"], len(men))})
    checked = raygleason.check(data / "tcga-features", [biotab, split], task="column:biochemical_recurrence_indicator")
    assert not checked.problems and checked.patients_per_grade == {"NO": 228, "YES": 29}


def test_a_test_sets_patients_of_other_grades_were_not_trained_on_either(tmp_path):
    features, labels = write_features(tmp_path, {"3+3": 6, "3+4": 9, "4+3": 9})
    table = pd.read_csv(labels).assign(split=["train", "train", "test"] * 8)
    model = raygleason.train(features, table, tmp_path / "run", overrides=POOLED).model
    graded = raygleason.predict(features, model, tmp_path / "again", table)
    assert set(graded.metrics["left_out"]) == set(table.query("split == 'train'")["slide_id"])
    assert graded.metrics["patients_checked"]
