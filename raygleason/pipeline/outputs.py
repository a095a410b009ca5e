"""The files that a cross-validation and a prediction both leave."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pandas as pd

from raygleason.cohort.tasks import Task
from raygleason.evaluation.patients import by_patient, has_patient_rows
from raygleason.evaluation.tables import grade_table, summary_table
from raygleason.pipeline.inputs import Features
from raygleason.runs.folder import RunFolder
from raygleason.storage.layout import SlidePictures


def save_grades(
    folder: RunFolder,
    features: Features,
    predictions: pd.DataFrame,
    evidence: pd.DataFrame,
    metrics: dict[str, Any] | None,
    task: Task,
    experiment: str | None = None,
    held_out: Collection[str] = (),
) -> None:
    """`held_out` has the slides of a fixed test set's patients, of whom the saved model saw none."""
    explanations = {
        slide_id: folder.relative(folder.explanations(slide_id, experiment).root)
        for slide_id in predictions["slide_id"]
    }
    elsewhere = features.run.root.uri if features.run and features.run != folder else None
    if elsewhere:
        _copy_pictures(features, folder)
    slides = features.manifest.table().assign(held_out=lambda table: table["slide_id"].isin(held_out))
    folder.write_table("slides", slides.assign(explanations=slides["slide_id"].map(explanations).astype("string")))
    texts = dict.fromkeys(("slide_id", "patient_id", "site", "label", "predicted"), "string")
    folder.write_table("predictions", predictions.astype(texts), csv=True)
    if has_patient_rows(predictions, task, features.manifest.unit):
        folder.write_table("patients", by_patient(predictions, task), csv=True)
    folder.write_table("evidence", evidence.sort_values("slide_id", kind="stable"))
    folder.update(
        notes=features.manifest.notes, embedded=bool(features.run), embeddings_in=elsewhere, classes=task.classes
    )
    if provenance := features.provenance:
        folder.update(weights=provenance.recipe.encoder.origin)
    if metrics:
        folder.write_table("summary", summary_table(metrics), csv=True)
        folder.write_table("agreement", grade_table(metrics).astype(str), csv=True)
        folder.metrics_file.write_json(metrics)


def _copy_pictures(features: Features, folder: RunFolder) -> None:
    """The report must open without the run that made the embeddings."""

    def copy(source: SlidePictures) -> None:
        for file in (source.overview, source.mask, source.blue_ratio):
            target = folder.pictures(source.root.name).root / file.name
            if not target.exists() and file.exists():
                target.write(file.read())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(copy, features.pictures().values()))
