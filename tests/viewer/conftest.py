import shutil

import numpy as np
import pandas as pd
import pytest

import raygleason
from tests.slides.files import GLASS, section, tissue, write_aperio, write_leica

HOSTILE_ID = "<img src=x onerror=alert(1)> a&b #1 100%"
ORIGIN = (1300, 700)


@pytest.fixture(scope="module")
def graded(finished, tmp_path_factory):
    """An Aperio slide, a Leica slide with bounds, one with a hostile id, and one of too little tissue."""
    folder = tmp_path_factory.mktemp("viewed")
    write_aperio(folder / "slides/plain.svs", section())
    write_leica(folder / "slides/bounded.scn", section(), ORIGIN)
    write_aperio(folder / f"slides/{HOSTILE_ID}.svs", section()[::-1].copy())
    sliver = np.full((768, 1024, 3), GLASS, np.uint8)
    sliver[230:280] = tissue()[:50]
    write_aperio(folder / "slides/sliver.svs", sliver)
    labels = pd.DataFrame({"slide_id": ["plain", "bounded"], "gleason": ["3+4", "4+3"]})
    return raygleason.predict(folder / "slides", finished.model, folder / "run", labels)


@pytest.fixture(scope="module")
def viewer(graded):
    with raygleason.view(graded.out) as viewer:
        yield viewer


@pytest.fixture
def moved(graded, tmp_path):
    """A copy of the run, whose slides are no longer where it says."""
    run = shutil.copytree(graded.out, tmp_path / "run")
    table = pd.read_parquet(run / "slides.parquet")
    table.assign(path=table["path"].str.replace("/slides/", "/gone/")).to_parquet(run / "slides.parquet")
    return run, shutil.copytree(graded.out.removesuffix("run") + "slides", tmp_path / "elsewhere")
