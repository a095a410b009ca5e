"""The pattern model, through `train` and `predict`, on generated features of cores with a known tumour."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

import raygleason
from raygleason.cohort.scores import SHARES_OF_SCORE
from raygleason.cohort.tasks import TASKS
from raygleason.config.loading import load_config
from raygleason.features.files import find_features
from raygleason.graphs.spatial import SpatialGraph
from raygleason.models.card import ModelCard
from raygleason.models.patterns import training
from raygleason.models.patterns.model import PatternModel
from raygleason.runs.folder import RunFolder
from raygleason.storage.location import Location
from raygleason.training.checkpoints import Checkpoint
from tests.cohorts import FAST, write_cores, write_features

pytestmark = pytest.mark.usefixtures("folds_in_process")
GRADES = dict.fromkeys(["0+0", "3+3", "3+4", "4+3", "4+4"], 20)
SHARES = ["pattern_3_share", "pattern_4_share", "pattern_5_share"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory, folds_in_process):
    folder = tmp_path_factory.mktemp("trained")
    return raygleason.train(*write_cores(folder, GRADES)[:2], folder / "run", overrides=FAST)


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return write_cores(tmp_path_factory.mktemp("new"), GRADES, seed=1)


@pytest.fixture(scope="module")
def graded(trained, new, tmp_path_factory):
    result = raygleason.predict(new[0], trained.model, tmp_path_factory.mktemp("graded"), new[1], task="isup")
    extents = {name: (patterns > 0).mean() for name, patterns in new[2].items()}
    return result, result.predictions.assign(extent=lambda table: table["slide_id"].map(extents))


def test_it_finds_small_tumours_maps_them_and_grades_them_whatever_their_size(graded, new):
    result, table = graded
    small, patches = table[table["extent"] <= 0.2], result.evidence()
    assert roc_auc_score(small["extent"] > 0, small["p_cancer"]) > 0.95 and result.metrics["kappa"] > 0.85
    truth = np.concatenate([new[2][name] for name in patches["slide_id"].unique()])
    assert roc_auc_score(truth > 0, patches["p_tumour"]) > 0.95
    assert roc_auc_score(truth[truth > 0] == 4, patches["p_pattern_4"][truth > 0]) > 0.9
    assert (table["tumour_share"] - table["extent"]).abs().mean() < 0.1
    cancers = table[table["extent"] > 0].groupby("label")
    assert abs(np.mean([spearmanr(rows["pattern_4_share"], rows["extent"])[0] for _, rows in cancers])) < 0.3


def test_the_shares_are_the_maps_and_the_grade_follows_from_them(graded):
    result, table = graded
    patches = result.evidence()
    masses = patches.filter(like="p_pattern").mul(patches["p_tumour"], axis=0).groupby(patches["slide_id"]).mean()
    masses = masses.loc[table["slide_id"]].to_numpy()
    np.testing.assert_allclose(masses.sum(axis=1), table["tumour_share"], atol=1e-5)
    np.testing.assert_allclose(masses / masses.sum(axis=1, keepdims=True), table[SHARES], atol=1e-4)
    cancers = table[table["predicted_isup"] > 0].sort_values("pattern_4_share")
    assert cancers["predicted_isup"].is_monotonic_increasing and cancers["predicted_isup"].nunique() == 4
    assert (table["predicted"] == table["predicted_isup"].astype(str)).all()
    assert len(list(Path(result.out).glob("pictures/why/*/patterns.jpg"))) == 100


def test_a_patchs_colour_depends_only_on_the_tissue_near_it(trained, new):
    files = RunFolder.at(trained.out).model
    model = PatternModel.from_bytes(files.fold(0).read(), ModelCard.read(files))
    bag, _ = find_features(new[0])[-1].read()
    changed = bag.features.copy()
    changed[20:] = np.random.default_rng(0).normal(3, 3, changed[20:].shape)
    before, after = (
        PatternModel.predict([model], replace(bag, features=f), TASKS["gs7"]) for f in (bag.features, changed)
    )
    for name in ("p_tumour", "p_pattern_4", "evidence"):
        np.testing.assert_allclose(before.patches[name][:16], after.patches[name][:16], atol=1e-6)
    assert before.patches["p_tumour"][18] != pytest.approx(after.patches["p_tumour"][18], abs=1e-6)


def test_it_never_predicts_a_pattern_that_it_never_saw(graded):
    result, table = graded
    assert (table["pattern_5_share"] == 0).all() and table["p_5"].max() < 1e-12
    assert "trained on no slide of these grades: scores 9 and 10" in Path(result.report).read_text()


def test_under_gs7_a_slide_graded_outside_7_says_so(trained, new, graded, tmp_path):
    table = raygleason.predict(new[0], trained.model, tmp_path, new[1]).predictions
    outside = ~table["predicted_isup"].isin([2, 3])
    assert list(table["predicted"]) == list(table["predicted_gleason"]) == list(graded[1]["predicted_gleason"])
    assert set(table["flags"][outside].str.split(";").str[0]) == {
        f"graded {g}, not 7" for g in ("benign", "3+3", "4+4")
    }
    assert not table["flags"][~outside].str.contains("not 7").any()
    assert set(trained.predictions["predicted"]) == {"3+4", "4+3"} and trained.metrics["auc"] > 0.85


@pytest.mark.parametrize("task", ["gs7", "isup", "cancer"])
def test_a_patient_has_his_worst_cores_grade_however_many_benign_cores_he_has(task, trained, tmp_path):
    counts = {"0+0": 24, "4+4": 4, "3+3": 4}
    patients = ["high"] * 11 + ["low"] * 5 + ["benign"] * 8 + ["x", "x", "high", "x"] + ["high", "y", "low", "y"]
    features, labels, _ = write_cores(tmp_path, counts, seed=2, patients=patients)
    pd.read_csv(labels).drop(columns="gleason").to_csv(labels, index=False)
    result = raygleason.predict(features, trained.model, tmp_path / "out", labels, task=task)
    found = result.patients.set_index("patient_id").loc[["high", "low", "benign"]]
    assert list(found["predicted_gleason"]) == ["4+4", "3+3", "benign"] and found["worst_slide"]["high"] == "core-2-26"
    expected = {"gs7": ["4+4", "3+3", "benign"], "isup": ["4", "1", "0"], "cancer": ["cancer", "cancer", "benign"]}
    assert list(found["predicted"]) == expected[task] and result.metrics is None
    np.testing.assert_allclose(found[TASKS[task].probability_columns].sum(axis=1), 1)


def test_with_no_benign_slide_it_claims_nothing_about_cancer_or_extent(tmp_path):
    features, labels = write_features(tmp_path, {"3+3": 8, "3+4": 8, "4+3": 8, "4+5": 8})
    result = raygleason.train(features, labels, tmp_path / "run", overrides=FAST)
    assert result.predictions[["p_cancer", "tumour_share"]].isna().all(axis=None)
    assert result.evidence()["p_tumour"].isna().all() and result.predictions[SHARES].notna().all(axis=None)
    assert "never saw a benign slide" in Path(result.report).read_text()
    graded = raygleason.predict(features, result.model, tmp_path / "isup", task="isup").predictions
    assert graded["predicted_isup"].min() >= 1
    with pytest.raises(raygleason.InputError, match="cannot answer cancer"):
        raygleason.predict(features, result.model, tmp_path / "cancer", task="cancer")


def test_pure_grades_alone_are_ground_for_the_mixed_ones_between_them(new, tmp_path):
    features, labels, _ = write_cores(tmp_path, {"0+0": 16, "3+3": 16, "4+4": 16})
    model = raygleason.train(features, labels, tmp_path / "run", task="cancer", overrides=FAST).model
    result = raygleason.predict(new[0], model, tmp_path / "out", new[1], task="gs7")
    assert set(result.predictions["predicted_isup"]) == {0, 1, 2, 3, 4} and result.metrics["auc"] > 0.85


@pytest.mark.parametrize(("shift", "slides", "batch"), [(0, (0, 0.1), False), (0.2, (0, 0.3), True), (1, (1, 1), True)])
def test_slides_and_whole_batches_unlike_the_training_slides_are_flagged(shift, slides, batch, trained, tmp_path):
    features, *_ = write_cores(tmp_path, dict.fromkeys(GRADES, 8), seed=3, shift=shift)
    result = raygleason.predict(features, trained.model, tmp_path / "out")
    flags = result.predictions["flags"].str.split("; ")
    assert slides[0] <= flags.map(lambda each: "unlike the training slides" in each).mean() <= slides[1]
    assert set(flags.map(lambda each: "batch unlike the training slides" in each)) == {batch}
    assert ("as a batch, unlike the training slides" in Path(result.report).read_text()) == batch


def test_features_without_coordinates_are_refused_by_a_model_that_needs_neighbours(trained, tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((9, 12)))
    with pytest.raises(raygleason.InputError, match="no coordinates"):
        raygleason.predict(tmp_path / "a.npy", trained.model, tmp_path / "out")


def test_all_of_a_large_imported_slide_is_mapped(trained, tmp_path):
    import h5py

    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["features"] = np.random.default_rng(0).normal(size=(30_000, 12))
        file["coords"] = np.argwhere(np.ones((150, 200))) * 224
    result = raygleason.predict(tmp_path / "a.h5", trained.model, tmp_path / "out")
    assert len(result.evidence()) == 30_000 and result.evidence()["degree"].median() == 8
    [file] = raygleason.export(result.out, "qupath", tmp_path / "qupath")
    assert "p_pattern_4" in json.loads(Path(file).read_text())["features"][0]["properties"]["measurements"]


def test_shuffled_grades_score_chance(tmp_path):
    features, labels, _ = write_cores(tmp_path, dict.fromkeys(["0+0", "3+4"], 75))
    table = pd.read_csv(labels)
    table.assign(gleason=np.random.default_rng(0).permutation(table["gleason"])).to_csv(labels, index=False)
    assert (
        0.36 < raygleason.train(features, labels, tmp_path / "run", task="cancer", overrides=FAST).metrics["auc"] < 0.64
    )


def test_neighbourhood_means_and_their_gradients_match_a_dense_matrix():
    rng = np.random.default_rng(0)
    xy = np.argwhere(rng.random((9, 9)) < 0.5) * 100.0
    graph = SpatialGraph.joined([SpatialGraph.of(np.zeros((len(xy), 2), np.float32), xy, 100)] * 2)
    near = torch.tensor(np.abs(xy[:, None] - xy).max(axis=2) <= 100).double()
    dense, values = torch.block_diag(*[near / near.sum(dim=1, keepdim=True)] * 2), torch.rand(2 * len(xy), 3).double()
    torch.testing.assert_close(graph.neighbourhood_means(values), dense @ values)
    assert torch.autograd.gradcheck(graph.neighbourhood_means, values.requires_grad_())


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_stopped_training_in_batches_goes_on_to_the_same_result(device, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "BATCH_PATCHES", 40)
    rng, xy = np.random.default_rng(0), np.argwhere(np.ones((3, 4)))
    graphs = [SpatialGraph.of(rng.normal(n % 3, size=(12, 5)).astype(np.float32), xy) for n in range(12)]
    shares, held_out = (
        np.tile([0 * SHARES_OF_SCORE[0], *SHARES_OF_SCORE[[0, 3]]], (4, 1)),
        np.tile(np.eye(2) > 0, (6, 1)),
    )

    class Killed(Checkpoint):
        def epochs(self, count, state):
            for epoch in super().epochs(count, state):
                if epoch == 12:
                    raise KeyboardInterrupt
                yield epoch

    def train(checkpoint):
        return training.train_patterns(graphs, shares, held_out, load_config(), [0], device, checkpoint)

    with pytest.raises(KeyboardInterrupt):
        train(Killed(Location.of(tmp_path / "state"), every_seconds=0))
    (resumed, losses), (whole, _) = train(Checkpoint(Location.of(tmp_path / "state"))), train(Checkpoint())
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0 if device == "cpu" else 0.05, rtol=0)
    assert losses[-1, 0] < losses[0, 0] / 2
