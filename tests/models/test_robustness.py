"""Models ignore what the views show a scanner to do, count tissue, and report their own stability."""

import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import raygleason
from raygleason.cohort.tasks import TASKS
from raygleason.config.loading import load_config
from raygleason.evaluation.stability import regrade, stability
from raygleason.features.bag import Bag, Views
from raygleason.features.files import find_features
from raygleason.graphs.nuisance import Nuisance
from raygleason.graphs.projection import Projection
from raygleason.labels.notation import parse_gleason
from raygleason.models.kinds import model_class
from raygleason.models.training_set import TrainingSet
from raygleason.slides.generated import draw_slide, write_slide
from raygleason.training.checkpoints import Checkpoint
from tests.cohorts import FAST, SLIDE_SIZE, write_cores

pytestmark = pytest.mark.usefixtures("folds_in_process")
GRADES, TASK = dict.fromkeys(["0+0", "3+3", "4+4"], 16), TASKS["isup"]
# The generated scanner moves the features that show the tumour, and two others by which it can be told from tumour.
SCANNER = np.array([1, 1, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0], np.float32)


def cores(folder, seed):
    features, labels, _ = write_cores(folder, GRADES, seed)
    grades = pd.read_csv(labels, index_col="slide_id")["gleason"]
    files = find_features(features)
    return [file.read()[0] for file in files], np.array([parse_gleason(grades[file.slide_id]) for file in files])


def views_of(change, shifts):
    return Views(np.full(len(shifts), change), shifts.astype(np.float32))


def fitted(kind, bags, grades, view_count, **settings):
    config = load_config(None, {"model.kind": kind, "train.members": 2} | settings).with_edges(True)
    patches, count = np.concatenate([bag.features for bag in bags]), len(bags)
    shifts = np.random.default_rng(0).normal(size=(view_count, 1)) * SCANNER
    nuisance = Nuisance.fit(patches, views_of("stain and focus", shifts))
    projection, pooled = Projection.fit(patches, config.graph, nuisance), np.stack([bag.pooled for bag in bags])
    nodes = [replace(bag, features=projection.nodes(bag.features)) for bag in bags]
    labels, means = np.array([grade.group for grade in grades]), list(projection.nodes(pooled[:, :1]))
    rows = np.arange(count), labels, grades, np.zeros(count, bool)
    slides = TrainingSet(TASK, nuisance, projection, nodes, pooled, means, *rows)
    return model_class(kind).fit(slides, config, [0], "cpu", Checkpoint()).model


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    return [cores(tmp_path_factory.mktemp("cores"), seed) for seed in range(2)]


@pytest.mark.parametrize("kind", ["patterns", "pooled", "attention", "graph"])
def test_every_kind_of_model_ignores_what_the_views_show(kind, sets):
    def moved(model):
        scans = ([replace(bag, features=bag.features + shift) for bag in sets[1][0]] for shift in (0, SCANNER))
        before, after = (np.array([model.predict([model], b, TASK).probabilities for b in bags]) for bags in scans)
        return np.abs(after - before).sum(axis=1).mean()

    assert moved(fitted(kind, *sets[0], 100)) < 0.7 * moved(fitted(kind, *sets[0], 0))


@pytest.mark.parametrize("components", [0, 5])
def test_the_map_is_folded_into_the_projection(components):
    rng = np.random.default_rng(0)
    patches = (rng.normal(size=(500, 12)) * rng.uniform(0.5, 5, 12) + 3).astype(np.float32)
    nuisance = Nuisance.fit(patches, views_of("position", rng.normal(size=(50, 1)) * 5 * SCANNER))
    projection = Projection.fit(patches, load_config(None, {"graph.components": components}).graph, nuisance)
    nodes = projection.nodes(patches)
    assert nodes.std() == pytest.approx(1, abs=1e-3) and nodes.shape[1] == (components or 12)
    assert np.abs(projection.nodes(patches + SCANNER) - nodes).max() < 0.1


def test_held_out_views_teach_nothing():
    patches = np.random.default_rng(0).normal(size=(50, 12))
    assert not len(Nuisance.fit(patches, views_of("scanner", patches)))


def test_the_stability_figure_counts_the_grades_that_a_real_rescan_moves(sets):
    bags = sets[1][0]
    views, moved = views_of("scanner", np.tile(SCANNER, (20, 1))), []
    for model in (fitted("patterns", *sets[0], count) for count in (0, 100)):
        scans = ([replace(bag, features=bag.features + shift) for bag in bags] for shift in (0, SCANNER))
        before, after = (pd.DataFrame(model.predict([model], b, TASK).columns for b in each) for each in scans)
        moved.append((before["predicted_isup"] != after["predicted_isup"]).sum())
        assert stability(list(regrade(model, bags, views, TASK, None))) == {
            "n_slides": len(bags),
            "moved": moved[-1],
            "cancer_changed": ((before["predicted_isup"] == 0) != (after["predicted_isup"] == 0)).sum(),
            "tumour_share_change": pytest.approx((after["tumour_share"] - before["tumour_share"]).abs().mean()),
        }
    assert moved[0] > 10 and moved[1] < 5


def test_a_patch_counts_by_its_tissue(sets):
    model, bag = fitted("patterns", *sets[0], 0, **{"graph.edges": "none"}), sets[1][0][-1]
    copies = np.random.default_rng(0).integers(1, 5, len(bag))
    weighted = Bag(bag.features, tissue=(copies / 4).astype(np.float32))
    ours, repeated = (model.predict([model], b, TASK) for b in (weighted, Bag(bag.features.repeat(copies, axis=0))))
    assert ours.columns == pytest.approx(repeated.columns, abs=1e-5)


def test_a_run_reports_its_stability_and_its_shares_count_tissue(finished):
    found = finished.metrics["stability"]
    sentence = f"{found['moved']} of {len(finished.predictions)} held-out grades moved on a simulated second scanner"
    assert sentence in Path(finished.report).read_text() and sentence in str(finished)
    patches = finished.evidence()
    assert 0.2 < patches["tissue"].min() < 0.5 and patches["tissue"].max() == 1
    shares = patches.groupby("slide_id").apply(lambda rows: np.average(rows["p_pattern_4"], weights=rows["tissue"]))
    np.testing.assert_allclose(
        shares[finished.predictions["slide_id"]], finished.predictions["pattern_4_share"], atol=0.01
    )


def test_a_test_patients_views_do_not_reach_his_folds_model(finished, cohort, tmp_path):
    def models(name):
        result = raygleason.train(tmp_path / "run", cohort[1], tmp_path / name, overrides={"cv.baselines": False})
        return result, [(Path(result.model) / f"fold-{fold}.safetensors").read_bytes() for fold in range(2)]

    shutil.copytree(finished.out, tmp_path / "run")
    result, before = models("before")
    for slide_id in result.predictions.query("fold == 0")["slide_id"]:
        [file] = tmp_path.glob(f"run/embeddings/{slide_id}-*")
        table = pq.read_table(file)
        views = table["view_embedding"].combine_chunks()
        other = pa.ListArray.from_arrays(views.offsets, 5 * views.flatten().to_numpy())
        pq.write_table(table.drop_columns("view_embedding").append_column("view_embedding", other), file)
    after = models("after")[1]
    assert after[0] == before[0] and after[1] != before[1]


def test_a_slide_out_of_focus_is_flagged_with_its_cause_and_a_paler_one_is_not(finished, tmp_path):
    image = draw_slide(4, 3, 77, SLIDE_SIZE)[0]
    scans = {"sound": image, "paler": (255 * (image / 255) ** 0.75).astype(np.uint8)}
    for name, pixels in (scans | {"blurred": cv2.GaussianBlur(image, (0, 0), 12)}).items():
        write_slide(tmp_path / f"{name}.svs", pixels)
    result = raygleason.predict(list(tmp_path.glob("*.svs")), finished.model, tmp_path / "out")
    table = result.predictions.set_index("slide_id")
    assert "unlike the training slides; cause: softer focus" in table["flags"]["blurred"]
    assert not table["flags"][list(scans)].str.contains("unlike").any()
    assert table["predicted_gleason"]["paler"] == table["predicted_gleason"]["sound"]
    assert "view" not in pd.read_parquet(tmp_path / "out/embeddings")


def test_a_model_of_other_tools_features_says_that_it_is_not_protected(tmp_path):
    features, labels, _ = write_cores(tmp_path, {"3+4": 6, "4+3": 6})
    trained = raygleason.train(features, labels, tmp_path / "run", overrides=FAST)
    assert (trained.metrics["trained_on_views"], trained.metrics["stability"]) == (False, None)
    for result in (trained, raygleason.predict(features, trained.model, tmp_path / "out")):
        assert "not trained to ignore the scanner" in Path(result.report).read_text()
