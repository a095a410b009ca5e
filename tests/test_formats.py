"""What a release saved must open in every later one. Each folder in formats/ is a run on generated features."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import raygleason

SAVED = sorted((Path(__file__).parent / "formats").iterdir())


@pytest.mark.parametrize("saved", SAVED, ids=lambda path: path.name)
def test_a_released_model_grades_as_it_did_and_its_run_reports(saved, tmp_path):
    run = shutil.copytree(saved / "run", tmp_path / "run")
    graded = raygleason.predict(saved / "slide.npy", run / "model", tmp_path / "out")
    assert graded.predictions["p_4+3"][0] == pytest.approx(pd.read_csv(saved / "expected.csv")["p_4+3"][0], abs=1e-4)
    assert "s0-0" in Path(raygleason.report(run)).read_text()
