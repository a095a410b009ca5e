"""Small generated cohorts, and ways to run commands on them."""

import subprocess
import sys

import h5py
import numpy as np
import pandas as pd

from raygleason.cohort.grade import Grade
from raygleason.runs.manifest import SlideRecord

# Patches of 64 px at 2 µm/px cost a sixteenth of the default's.
QUICK = {
    "tiling.mpp": 2.0,
    "tiling.size": 64,
    "cv.folds": 3,
    "train.epochs": 30,
    "train.members": 2,
    "cv.bootstrap": 100,
}
FAST = {"cv.folds": 2, "cv.baselines": False, "cv.bootstrap": 100}
# Without this, work as small as the tests' starts no Ray.
ON_RAY = ("--address", "local")
SLIDES = {(3, 3): 3, (3, 4): 6, (4, 3): 6, (4, 4): 3}
SLIDE_SIZE = (1280, 1536)
GRADES = {"3+3": 1, "3+4": 2, "4+3": 3, "4+4": 4, "5+5": 5, "4+5": 5, "0+0": 0}


def options(settings=QUICK):
    return [text for key, value in settings.items() for text in ("--set", f"{key}={value}")]


def command(*arguments):
    return [sys.executable, "-m", "raygleason", *map(str, arguments)]


def cli(*arguments, **popen):
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=600, **popen)


def records(counts, slides_each=1, sites=3):
    """Manifest records for this many patients of each grade."""
    grades = [text for text, count in counts.items() for _ in range(count)]
    return [
        SlideRecord(
            f"s{number}-{copy}",
            patient_id=f"p{number}",
            site=f"site{number % sites}",
            grade=Grade(GRADES[text], None if text == "0+0" else (int(text[0]), int(text[2]))),
            fingerprints=(f"f{number}-{copy}",),
        )
        for number, text in enumerate(grades)
        for copy in range(1 + number % slides_each)
    ]


def write_features(folder, counts, slides_each=1, signal=1.0, seed=0, width=12):
    """Generated .npy features of unequal lengths, in which the first feature follows the grade."""
    rng, rows = np.random.default_rng(seed), []
    (folder / "features").mkdir(parents=True)
    for record in records(counts, slides_each):
        features = rng.normal(size=(rng.integers(12, 40), width)).astype(np.float32)
        features[:, 0] += signal * record.grade.rank
        np.save(folder / "features" / f"{record.slide_id}.npy", features)
        rows.append((record.slide_id, record.patient_id, record.site, str(record.grade)))
    pd.DataFrame(rows, columns=["slide_id", "patient_id", "site", "gleason"]).to_csv(folder / "labels.csv", index=False)
    return folder / "features", folder / "labels.csv"


def mtimes(folder, pattern="embeddings/*.parquet"):
    """When each file was written, to tell whether it is written again."""
    return {path.relative_to(folder): path.stat().st_mtime_ns for path in folder.glob(pattern)}


def assert_same_results(ours, theirs, tolerance=0.02):
    """Two results of `run`: the same patches and folds, embeddings at cosine 0.999, and close probabilities."""
    from raygleason.runs.results import EmbedResult

    keys = ["slide_id", "x", "y"]
    a, b = (
        EmbedResult(each.slides, each.out).embeddings().sort_values(keys, ignore_index=True) for each in (ours, theirs)
    )
    pd.testing.assert_frame_equal(a[keys], b[keys])
    a, b = np.stack(a["embedding"]), np.stack(b["embedding"])
    assert ((a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)).min() >= 0.999
    pd.testing.assert_frame_equal(ours.predictions[["slide_id", "fold"]], theirs.predictions[["slide_id", "fold"]])
    np.testing.assert_allclose(ours.predictions["p_4+3"], theirs.predictions["p_4+3"], atol=tolerance)


def write_cores(folder, counts, seed=0, shift=0.0, patients=None):
    """Generated .h5 features of cores of 2 x 20 patches, whose tumour is 10 to 80% whatever its grade.

    Gives the folder, the label table, and each core's pattern for each patch.
    """
    rng, rows, truth = np.random.default_rng(seed), [], {}
    (folder / "features").mkdir(parents=True)
    xy = np.array([(x, y) for y in range(20) for x in range(2)]) * 256
    for number, grade in enumerate(text for text, count in counts.items() for _ in range(count)):
        size, patterns = (4, 8, 16, 32)[number % 4], np.zeros(40, int)
        start = rng.integers(41 - size)
        patterns[start : start + size] = np.repeat([int(grade[0]), int(grade[2])], [size * 3 // 4, size // 4])
        features = rng.normal(size=(40, 12)) + 0.2 * rng.normal(size=12) + shift
        features[:, :3] += 2.5 * (patterns[:, None] >= [3, 4, 5])
        truth[name := f"core-{seed}-{number}"] = patterns
        with h5py.File(folder / f"features/{name}.h5", "w") as file:
            file["features"], file["coords"] = features.astype(np.float32), xy
        rows.append((name, patients[number] if patients else f"man-{seed}-{number}", grade))
    pd.DataFrame(rows, columns=["slide_id", "patient_id", "gleason"]).to_csv(folder / "labels.csv", index=False)
    return folder / "features", folder / "labels.csv", truth


def with_probabilities(table, probabilities, task):
    from raygleason.evaluation.predictions import with_grades
    from raygleason.models.prediction import SlidePrediction

    return with_grades(table, [SlidePrediction(row, {}) for row in probabilities], task)
