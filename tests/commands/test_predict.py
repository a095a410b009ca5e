"""Grading new slides from a model alone, and exporting."""

import json
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import raygleason
from raygleason.slides.generated import draw_slide, write_slide
from tests.cohorts import SLIDE_SIZE

GRADES = {"<img src=x onerror=alert(1)>": (3, 4), "=1+1": (4, 3), "third": (3, 4), "fourth": (4, 3)}


@pytest.fixture(scope="module")
def new(cohort, finished, tmp_path_factory):
    root = tmp_path_factory.mktemp("new")
    (root / "slides").mkdir()
    patterns = {}
    for seed, (name, grade) in enumerate(GRADES.items()):
        image, patterns[name] = draw_slide(*grade, seed=500 + seed, size=(1536, 2048))
        write_slide(root / f"slides/{name}.svs", image)
    shutil.copy(sorted(cohort[0].iterdir())[4], root / "slides/renamed.svs")
    write_slide(root / "slides/scrap.svs", draw_slide(3, 4, 7, (512, 768))[0])
    stripes = np.where(np.arange(SLIDE_SIZE[1]) // 24 % 2, [[120], [50], [150]], [[235], [170], [210]]).T
    write_slide(root / "slides/stripes.svs", np.ascontiguousarray(np.broadcast_to(stripes, (*SLIDE_SIZE, 3)), np.uint8))
    rows = [(name, f"{a}+{b}") for name, (a, b) in (GRADES | {"renamed": (3, 4)}).items()]
    pd.DataFrame(rows, columns=["slide_id", "gleason"]).to_csv(root / "labels.csv", index=False)
    model = shutil.copytree(finished.model, root / "model")
    return (
        root,
        patterns,
        raygleason.predict(root / "slides", model, root / "out", root / "labels.csv"),
    )


def test_an_external_validation_leaves_out_training_slides(new):
    metrics = new[2].metrics
    assert (metrics["n_slides"], metrics["left_out"], metrics["auc"]) == (4, ["renamed"], 1)
    assert len(new[2].predictions) == 7 and "'=1+1" in set(pd.read_csv(new[0] / "out/predictions.csv")["slide_id"])


def test_unusual_and_small_slides_are_flagged(new):
    flags = new[2].predictions.set_index("slide_id")["flags"]
    assert "unlike" in flags["stripes"] and "little tissue" in flags["scrap"]
    assert not flags[list(GRADES)].str.contains("^unlike|; unlike|little").any()


def test_a_slide_gets_the_same_probability_alone(new, tmp_path):
    from tests.cohorts import cli

    done = cli("predict", new[0] / "slides/third.svs", "--model", new[0] / "model", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    together = new[2].predictions.set_index("slide_id")["p_4+3"]["third"]
    assert pd.read_parquet(tmp_path / "predictions.parquet")["p_4+3"][0] == pytest.approx(together, abs=1e-6)


def test_evidence_ranks_pattern_4_above_pattern_3(new):
    _, patterns, result = new
    for name, patches in result.evidence().groupby("slide_id"):
        if name in patterns:
            regions = [patterns[name][y : y + 256, x : x + 256] for x, y in patches[["x", "y"]].to_numpy(int)]
            three, four = (np.array([(region == pattern).mean() > 0.7 for region in regions]) for pattern in (3, 4))
            assert roc_auc_score(four[three | four], patches["evidence"][three | four]) >= 0.85


@pytest.mark.parametrize("format", ["trident", "stamp"])
def test_exported_features_grade_as_their_slides_did(format, new, tmp_path):
    root, _, result = new
    raygleason.export(result.out, format, tmp_path / "features")
    again = raygleason.predict(tmp_path / "features", root / "model", tmp_path / "out")
    same = ["slide_id", "p_4+3", "seen_in_training"]
    pd.testing.assert_frame_equal(again.predictions[same], result.predictions[same])
    with h5py.File(tmp_path / "features/third.h5") as file:
        step = np.diff(np.unique(file["coords"][:, 0])).min()
    assert step == {"trident": 256, "stamp": 128}[format]


def test_qupath_gets_a_square_and_a_measurement_for_each_patch(new, tmp_path):
    raygleason.export(new[2].out, "qupath", tmp_path)
    features = json.loads((tmp_path / "third.geojson").read_text())["features"]
    patches = new[2].evidence().query("slide_id == 'third'")
    tiles, regions = features[: len(patches)], features[len(patches) :]
    assert [each["properties"]["measurements"]["evidence"] for each in tiles] == list(patches["evidence"])
    assert {each["properties"]["objectType"] for each in regions} == {"annotation"}
    x, y = patches[["x", "y"]].iloc[0]
    assert features[0]["geometry"]["coordinates"][0][::2] == [[x, y], [x + 256, y + 256], [x, y]]


@pytest.mark.parametrize(
    ("width", "encoder", "message"), [(384, "resnet34-layer3-smooth0.7", "width 384"), (256, "conch", "conch")]
)
def test_features_of_another_width_or_encoder_are_refused(width, encoder, message, finished, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["features"] = np.ones((9, width))
        file["features"].attrs["encoder"] = encoder
    with pytest.raises(raygleason.InputError, match=message):
        raygleason.predict(tmp_path / "a.h5", finished.model, tmp_path / "out")


def test_the_models_settings_and_format_are_binding(cohort, finished, tmp_path):
    with pytest.raises(raygleason.InputError, match="fixed at 2"):
        raygleason.predict(cohort[0], finished.model, tmp_path / "out", overrides={"tiling.mpp": 1.0})
    card = shutil.copytree(finished.model, tmp_path / "model") / "model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"format": 99}))
    with pytest.raises(raygleason.InputError, match="later raygleason"):
        raygleason.predict(cohort[0], card.parent, tmp_path / "out")
