"""The paper's tables, with shortened schedules."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import raygleason
from raygleason.encoders.weights import WeightsUnavailable, fetch_weights
from raygleason.pipeline import paper_tables
from raygleason.slides.generated import write_cohort
from tests.cohorts import QUICK, SLIDE_SIZE

pytestmark = pytest.mark.slow

SHORT = QUICK | {"finetune.epochs": 2, "train.epochs": 3, "train.members": 1, "selection.top_fraction": 1.0}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    counts = {(3, 3): 4, (3, 4): 3, (4, 3): 3, (4, 4): 4, (5, 5): 2, (4, 5): 1}
    return write_cohort(tmp_path_factory.mktemp("graded"), counts, seed=3, size=SLIDE_SIZE)


def test_table2_has_a_row_for_each_backbone_even_without_its_weights(graded, cohort, tmp_path, monkeypatch):
    def only_resnet34(settings):
        if settings.name != "resnet34":
            raise WeightsUnavailable(f"no {settings.name}")
        return fetch_weights(settings)

    monkeypatch.setattr(paper_tables, "fetch_weights", only_resnet34)
    second = {"test_slides": cohort[0], "test_labels": cohort[1]}
    table = raygleason.reproduce("table2", *graded, tmp_path, overrides=SHORT | {"finetune.epochs": 6}, **second).table
    row = table.set_index("model").loc["resnet34"]
    assert len(table) == 6 and (table["note"] == "weights could not be downloaded").sum() == 5
    assert row["published_accuracy"] == 0.8942
    [log] = (json.loads(file.read_text()) for file in tmp_path.glob("work/tuning/*/result.json"))
    epochs = log["accuracy"]["validation"]
    assert len(epochs) == 6 and (row["accuracy"], row["paper_protocol_accuracy"]) == (epochs[-1], max(epochs))
    assert row["test_linear_probe"] > 0.7 and row["test_accuracy"] > 0.7


def test_table3s_rows_share_their_folds(cohort, finished, tmp_path):
    overrides = {"cv.folds": 3, "train.epochs": 3, "cv.bootstrap": 100}
    table = raygleason.reproduce("table3", finished.out, cohort[1], tmp_path, overrides=overrides).table
    assert list(table["published_accuracy"]) == [0.753, 0.768, 0.779, 0.795] and table.notna().all(axis=None)
    folds = [list(pd.read_parquet(file)["fold"]) for file in tmp_path.glob("table3/*/predictions.parquet")]
    assert folds == [folds[0]] * 4


def test_nobody_whom_the_extractor_learned_from_is_ever_scored(graded, tmp_path):
    out = tmp_path / "out"
    raygleason.reproduce("table4", *graded, out, overrides=SHORT)
    finetuned = json.loads((out / "embeddings/_provenance.json").read_text())["tutors"]
    scored = pd.read_parquet(out / "table4/gcn-mahalanobis-diffpool/predictions.parquet")
    assert (
        len(finetuned["patients"]) == 5
        and len(scored) == 12
        and not scored["patient_id"].isin(finetuned["patients"]).any()
    )

    later = raygleason.train(out, graded[1], tmp_path / "later", config="graph", task="low-high", overrides=QUICK)
    assert list(later.predictions["slide_id"]) == list(scored["slide_id"])

    raygleason.export(out, "stamp", tmp_path / "exported")
    back = raygleason.train(tmp_path / "exported", graded[1], tmp_path / "back", task="low-high", overrides=QUICK)
    assert list(back.predictions["slide_id"]) == list(scored["slide_id"])

    model = shutil.copytree(later.model, tmp_path / "model")
    tuned = pd.read_parquet(out / "embeddings").query(f"slide_id == '{finetuned['slides'][0]}'")
    shutil.rmtree(out)
    result = raygleason.predict(graded[0] / f"{finetuned['slides'][0]}.svs", model, tmp_path / "new", graded[1])
    assert result.metrics is None and result.predictions["seen_in_training"].all()
    again = pd.read_parquet(Path(result.out, "embeddings"))
    assert again["embedding"].iloc[0] == pytest.approx(tuned["embedding"].iloc[0], abs=1e-3)
