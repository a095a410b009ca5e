"""The files that a cross-validation and a prediction both leave."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pandas as pd

from raygleason.cohort.tasks import Task
from raygleason.evaluation.summary import by_patient
from raygleason.flows.inspecting import Features
from raygleason.runs.folder import RunFolder
from raygleason.storage import Location

SHOWN_PICTURES = ("overview.jpg", "mask.jpg", "blue-ratio.jpg")


def save_grades(
    folder: RunFolder,
    features: Features,
    predictions: pd.DataFrame,
    evidence: pd.DataFrame,
    explanations: dict[str, str],
    metrics: dict[str, Any] | None,
    task: Task,
) -> None:
    elsewhere = features.run.root.uri if features.run and features.run != folder else None
    if elsewhere:
        _copy_pictures(features, folder)
    slides = features.roster.table()
    folder.write_table("slides", slides.assign(explanations=slides["slide_id"].map(explanations).astype("string")))
    texts = dict.fromkeys(("slide_id", "patient_id", "site", "label", "predicted"), "string")
    folder.write_table("predictions", predictions.astype(texts), csv=True)
    if predictions["patient_id"].notna().any():
        folder.write_table("patients", by_patient(predictions, task), csv=True)
    folder.write_table("evidence", evidence)
    folder.update(notes=features.roster.notes, embedded=bool(features.run), embeddings_in=elsewhere)
    if metrics:
        (folder / "metrics.json").write_json(metrics)


def _copy_pictures(features: Features, folder: RunFolder) -> None:
    """The report must open without the run that made the embeddings."""

    def copy(source: Location) -> None:
        for name in SHOWN_PICTURES:
            target = folder.pictures(source.name) / name
            if not target.exists() and (source / name).exists():
                target.write((source / name).read())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(copy, features.pictures().values()))
