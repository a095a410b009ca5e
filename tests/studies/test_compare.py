import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import raygleason
from tests.cohorts import FAST, cli, write_features

pytestmark = pytest.mark.usefixtures("folds_in_process")
POOLED = FAST | {"model.kind": "pooled", "cv.bootstrap": 500, "labels.level": "slide"}


@pytest.fixture(scope="module")
def runs(tmp_path_factory, folds_in_process):
    """One on features that tell the grade, and one on noise of fewer of the slides."""
    folder, counts = tmp_path_factory.mktemp("runs"), {"3+4": 30, "4+3": 30}
    good, noise = (write_features(folder / str(signal), counts, 2, signal) for signal in (0.6, 0))
    fewer = sorted(noise[0].iterdir())[5:]
    return raygleason.train(*good, folder / "good", overrides=POOLED), raygleason.train(
        fewer, noise[1], folder / "noise", overrides=POOLED
    )


def test_two_runs_are_compared_on_their_common_slides(runs):
    found = raygleason.compare(*(run.out for run in runs))
    assert (found.n_slides, found.only_in_first, found.only_in_second) == (85, 5, 0)
    common = [run.predictions[run.predictions["slide_id"].isin(runs[1].predictions["slide_id"])] for run in runs]
    first, second = (roc_auc_score(rows["label"], rows["p_4+3"]) for rows in common)
    auc = found.metrics["auc"]
    assert [auc[side]["value"] for side in auc] == pytest.approx([first, second, first - second])
    assert auc["difference"]["ci"][0] > 0 and {"sensitivity", "npv", "brier"} <= found.metrics.keys()
    mirrored = raygleason.compare(runs[1].out, runs[0].out).metrics["auc"]["difference"]
    assert mirrored["ci"] == pytest.approx(-np.array(auc["difference"]["ci"])[::-1], abs=0.01)
    assert "<table" in found._repr_html_() and "Sensitivity" in repr(found)

    printed = cli("compare", runs[0].out, runs[1].out, "--json")
    assert json.loads(printed.stdout) == found.as_dict()


def test_a_run_does_not_differ_from_itself_and_the_table_can_be_saved(runs, tmp_path):
    assert raygleason.compare(runs[1], runs[1]).metrics["auc"]["difference"] == {"value": 0, "ci": [0, 0]}
    raygleason.compare(*runs, tmp_path / "table.csv")
    assert list(pd.read_csv(tmp_path / "table.csv")) == ["Metric", "good", "noise", "Difference"]
    with pytest.raises(raygleason.InputError, match="exists, with other content"):
        raygleason.compare(*runs[::-1], tmp_path / "table.csv")


def test_runs_that_do_not_match_are_refused(runs, tmp_path):
    features, labels = write_features(tmp_path, {"4+3": 30, "3+4": 30}, 2)
    swapped = raygleason.train(features, labels, tmp_path / "swapped", overrides=POOLED)
    with pytest.raises(raygleason.InputError, match="different labels for s0-0"):
        raygleason.compare(runs[0].out, swapped.out)
    unlabelled = raygleason.predict(features, swapped.model, tmp_path / "graded")
    with pytest.raises(raygleason.InputError, match="has no metrics"):
        raygleason.compare(runs[0].out, unlabelled.out)
    other = raygleason.train(features, labels, tmp_path / "isup", task="isup", overrides=POOLED)
    with pytest.raises(raygleason.InputError, match="same --task"):
        raygleason.compare(runs[0].out, other.out)


def test_a_run_of_format_1_can_be_compared():
    run = Path(__file__).parents[1] / "formats/1/run"
    saved = json.loads((run / "metrics.json").read_text())
    assert raygleason.compare(run, run).metrics["auc"]["first"]["value"] == pytest.approx(saved["auc"])


def test_dataframes_and_lists_give_what_files_and_folders_give(tmp_path):
    features, labels = write_features(tmp_path, {"3+4": 4, "4+3": 4})
    table, expected = pd.read_csv(labels), raygleason.check(features, labels).slides
    numbered = table.assign(patient_id=np.arange(8.0), gleason=table["gleason"].astype("category"), age=pd.NA)
    for given in (table, table.set_index("slide_id"), table.set_index("slide_id").rename_axis(None), table[::-1]):
        for slides in (features.glob("*.npy"), pd.Series(sorted(map(str, features.iterdir())))):
            pd.testing.assert_frame_equal(raygleason.check(slides, given).slides, expected)
    assert list(raygleason.check(features, numbered).slides["patient_id"]) == list("01234567")
    with pytest.raises(raygleason.InputError, match=r"The DataFrame: row 3, column 'gleason'"):
        raygleason.check(features, table.assign(gleason=["3+4", "3+9", *table["gleason"][2:]]))
