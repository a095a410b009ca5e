"""Whole commands, and how they grow with the cohort."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import measure, raygleason, show
from benchmarks.slides import biopsies
from raygleason.slides.generated import write_cohort


def commands(work: Path) -> None:
    slides = biopsies(work, 24)
    labels, run, out = slides.parent / "labels.csv", work / "run", work / "out"
    program = sys.executable, "-m", "raygleason"
    call = f"import raygleason; raygleason.train('{run}', '{labels}', '{out}/python')"
    for name, cost in {
        "--help": measure(*program, "--help"),
        "check, 24 biopsies": measure(*program, "check", slides, "--labels", labels),
        "run, 24 biopsies": raygleason("run", slides, "--labels", labels, out=run),
        "run again": measure(*program, "run", slides, "--labels", labels, "--out", run),
        "train": raygleason("train", run, "--labels", labels, out=out),
        "train, from Python": measure(sys.executable, "-c", call),
        "predict, one biopsy": raygleason("predict", next(slides.iterdir()), "--model", run / "model", out=out),
        "report": measure(*program, "report", run),
        "export": raygleason("export", run, "--format", "qupath", out=out),
    }.items():
        show(name, f"{cost.seconds:.1f} s")


def trained_run(work: Path) -> Path:
    slides, run = biopsies(work, 24), work / "run"
    measure(sys.executable, "-m", "raygleason", "run", slides, "--labels", slides.parent / "labels.csv", "--out", run)
    return run


def scaling(work: Path) -> None:
    """Slides of one or two patches, so that what each slide costs apart from its pixels shows."""
    sources = sorted(write_cohort(work / "tiny", {(3, 4): 10}, 6, (512, 768))[0].iterdir())
    for count in (50, 500, 5000):
        folder = work / f"tiny-{count}"
        folder.mkdir(exist_ok=True)
        for number in range(count):
            if not (link := folder / f"{number}.svs").exists():
                link.hardlink_to(sources[number % len(sources)])
        cost = raygleason("embed", folder, out=work / "out")
        written = sorted(file.stat().st_mtime for file in (work / "out/embeddings").glob("*.parquet"))
        each = 1000 * (written[-1] - written[0]) / (count - 1)
        show(f"embed, {count:,} small slides", f"{each:.0f} ms a slide, {cost.seconds:.0f} s, {cost.gigabytes:.2f} GB")


def many_features(work: Path) -> None:
    """Memory follows the slides that a fold holds, so few folds, networks and epochs are run."""
    folder, rng = work / "features-10000", np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    for number in range(10_000):
        if not (file := folder / f"{number}.npy").exists():
            np.save(file, rng.random((256, 512), np.float32))
    grades = rng.choice(["3+3", "3+4", "4+3", "4+4"], 10_000)
    pd.DataFrame({"slide_id": range(10_000), "gleason": grades}).to_csv(folder / "labels.csv", index=False)
    short = [f"--set={setting}" for setting in ("cv.folds=4", "train.members=1", "train.epochs=1")]
    cost = raygleason("train", folder, "--labels", folder / "labels.csv", *short, out=work / "out")
    seconds = json.loads((work / "out/run.json").read_text())["seconds"]["train"]
    show(
        "train, 10,000 files of 256 x 512",
        f"{cost.gigabytes:.1f} GB, {cost.seconds:.0f} s, {seconds:.0f} s in folds",
    )
