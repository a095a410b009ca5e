"""How time and memory grow with the cohort and with the bag."""

import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from benchmarks.measure import ON_RAY, measure, raygleason, show
from raygleason.slides.generated import write_cohort

GRADES = {"benign": 0, "3+3": 1, "3+4": 2, "4+3": 3, "4+4": 4}


def slides(work: Path) -> None:
    """Slides of one or two patches, so that what each slide costs apart from its pixels shows."""
    sources = sorted(write_cohort(work / "tiny", {(3, 4): 10}, 6, (512, 768))[0].iterdir())
    for count in (100, 1000):
        folder = work / f"tiny-{count}"
        folder.mkdir(exist_ok=True)
        for number in range(count):
            if not (link := folder / f"{number}.svs").exists():
                link.hardlink_to(sources[number % len(sources)])
        for name, options in {"": (), ", on Ray": ON_RAY}.items():
            cost = raygleason("embed", folder, *options, out=work / "out")
            written = sorted(file.stat().st_mtime for file in (work / "out/embeddings").glob("*.parquet"))
            each = 1000 * (written[-1] - written[0]) / (count - 1)
            result = f"{each:.0f} ms a slide, {cost.seconds:.0f} s, {cost.gigabytes:.2f} GB"
            show(f"embed, {count:,} small slides{name}", result)


def bags(work: Path) -> None:
    """One model and its baselines."""
    for patches in (2000, 10_000):
        folder = _features(work, 40, patches)
        options = "--labels", folder / "labels.csv", "--set=cv.test_share=0.25"
        cost = raygleason("train", folder, *options, out=work / "out")
        show(f"train, 40 bags of {patches:,}", f"{cost.seconds:.0f} s, {cost.gigabytes:.1f} GB")


def cohort(work: Path) -> None:
    """As many biopsies as PANDA has, with every setting at its default."""
    folder, run = _features(work, 10_000, 30), work / "run-10000"
    labels = "--labels", folder / "labels.csv"
    for name, cost in {
        "train": raygleason("train", folder, *labels, "--task", "isup", out=run),
        "compare": measure(sys.executable, "-m", "raygleason", "compare", run, run),
        "report": measure(sys.executable, "-m", "raygleason", "report", run),
    }.items():
        show(f"{name}, 10,000 slides", f"{cost.seconds:.0f} s, {cost.gigabytes:.1f} GB")


def _features(work: Path, count: int, patches: int) -> Path:
    """Generated, as wide as the default's. A third of each slide follows its grade."""
    folder, rng = work / f"features-{count}x{patches}", np.random.default_rng(0)
    grades = np.resize(list(GRADES), count)
    if not (folder / "labels.csv").exists():
        folder.mkdir(exist_ok=True)
        mixing = (rng.normal(size=(64, 256)) / np.arange(1, 65)[:, None] ** 0.5).astype("f")
        xy = 256 * np.column_stack(np.divmod(np.arange(patches), int(patches**0.5)))
        for number, grade in enumerate(grades):
            hidden = rng.standard_normal((patches, 64), "f")
            hidden[: patches // 3, :2] += [2 * (grade != "benign"), GRADES[grade] / 2]
            with h5py.File(folder / f"{number}.h5", "w") as file:
                file["features"], file["coords"] = hidden @ mixing, xy
        pd.DataFrame({"slide_id": range(count), "gleason": grades}).to_csv(folder / "labels.csv", index=False)
    return folder
