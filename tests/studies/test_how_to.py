"""The manual's how-to pages, run as they stand but for small patches and few folds; and SICAPv2 as it ships."""

import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import raygleason
from raygleason.cli import app
from raygleason.slides.generated import draw_slide, write_cohort
from tests.cohorts import QUICK, SLIDE_SIZE, options

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folds_in_process")]
PAGES = Path(__file__).parents[2] / "docs/how-to"
SMALL = {"check": QUICK, "embed": QUICK}


@pytest.fixture(scope="module")
def folder(cohort, tmp_path_factory):
    """What the pages ask the reader to have."""
    folder, table = tmp_path_factory.mktemp("how-to"), pd.read_csv(cohort[1])
    os.symlink(cohort[0], folder / "slides")
    table.assign(recurrence=np.where(table["gleason"].str[0] == "4", "yes", "no")).to_csv(
        folder / "grades.csv", index=False
    )
    men = table[["patient_id"]].drop_duplicates()
    men.assign(split=np.resize(["train", "train", "test"], len(men))).to_csv(folder / "split.csv", index=False)
    slides, labels = write_cohort(folder / "other", {(3, 3): 2, (4, 4): 2}, seed=2, size=SLIDE_SIZE)
    shutil.move(slides, folder / "external-slides")
    pd.read_csv(labels).assign(patient_id=list("abcd")).to_csv(folder / "external.csv", index=False)
    return folder


@pytest.mark.parametrize("page", sorted(path.stem for path in PAGES.glob("*.md")))
def test_a_pages_commands_run(page, folder, monkeypatch):
    monkeypatch.chdir(folder)
    text, outs = (PAGES / f"{page}.md").read_text(), []
    if not Path("features").exists() and "raygleason embed slides" not in text:
        raygleason.embed("slides", "features", overrides=QUICK)
    for block in re.findall(r"```sh\n(.*?)```", text, re.S):
        for program, name, *arguments in map(shlex.split, block.replace("\\\n", " ").splitlines()):
            assert program == "raygleason" and not app(
                [name, *arguments, *options(SMALL.get(name, {}))], standalone_mode=False
            )
            outs += [arguments[arguments.index("--out") + 1]] if name in ("train", "predict") else []
    for block in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(block, {})
    assert len(outs) >= 2
    for out in map(Path, outs):
        assert re.fullmatch(r"\d\.\d{3} \(.* to .*\)", pd.read_csv(out / "summary.csv")["AUC"][0])
        assert (out / "agreement.csv").exists() and (out / "figures/confusion.svg").exists()
    for name in ("pooled", "attention"):  # the pages reuse these names
        shutil.rmtree(name, ignore_errors=True)


def test_sicap_goes_from_check_to_a_report(data, tmp_path):
    labels = data / "tables/wsi_labels.xlsx"
    table, drawn = pd.read_excel(labels, engine="calamine"), {}
    for name in ("images", "masks"):
        (tmp_path / "SICAPv2" / name).mkdir(parents=True)
    for number, (slide, _, *grade) in enumerate(table.itertuples(index=False)):
        if tuple(grade) not in drawn:
            drawn[tuple(grade)] = draw_slide(*grade, seed=0, size=(1280, 1280))[0][::2, ::2]
        for row, column in np.ndindex(2, 2):
            name = f"{slide}_Block_Region_1_{row}_{column}_xini_{803 + 256 * column}_yini_{786 + 256 * row}.jpg"
            tile = drawn[tuple(grade)][150 + number + 64 * row :, 200 + 64 * column :][:128, :128]
            Image.fromarray(tile).save(tmp_path / "SICAPv2/images" / name)
            Image.new("L", (128, 128), 3).save(tmp_path / "SICAPv2/masks" / name)
    with pytest.raises(raygleason.InputError, match=r"slides\.tiles=true"):
        raygleason.check(tmp_path / "SICAPv2", labels)
    settings = {"task": "significant", "mpp": 1.0, "overrides": QUICK | {"slides.tiles": True, "cv.baselines": False}}
    checked = raygleason.check(tmp_path / "SICAPv2", labels, **settings)
    assert list(checked.slides["status"]) == ["ok"] * 155 and not checked.problems
    result = raygleason.run(tmp_path / "SICAPv2", labels, tmp_path / "run", **settings)
    assert (result.metrics["n_slides"], result.metrics["n_patients"]) == (155, 95) and result.metrics["auc"] > 0.7
    assert set(result.evidence()["size"]) == {512} and "155 slides of 95 patients" in " ".join(
        Path(result.report).read_text().split()
    )
