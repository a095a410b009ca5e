"""The predict step: new slides' features and a saved model in; grades, flags and pictures out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from raygleason.cluster.session import Session
from raygleason.cohort.folds import cases_of
from raygleason.cohort.tasks import Task, task_named
from raygleason.config.schema import Config
from raygleason.evaluation.predictions import (
    SHIFTED,
    countable,
    outside_task,
    with_grades,
)
from raygleason.evaluation.summary import compute_metrics
from raygleason.features.bag import Bag
from raygleason.features.files import FeatureFile
from raygleason.features.summary import FeatureSummary
from raygleason.messages.console import progress, say, some
from raygleason.messages.errors import InputError
from raygleason.models.card import ModelCard, checksum, damaged
from raygleason.models.prediction import SlidePrediction, predict_case
from raygleason.pipeline.flags import shifted_batches, slide_flags
from raygleason.pipeline.inputs import Features
from raygleason.pipeline.outputs import save_grades
from raygleason.pipeline.overlap import UNKNOWN, seen_in_training
from raygleason.reporting.explanations import explain
from raygleason.reporting.report import write_report
from raygleason.runs.folder import RunFolder
from raygleason.storage.layout import ModelFiles, SlidePictures
from raygleason.storage.location import Location, digest

# Fewer slides than this are graded here sooner than Ray's workers would start.
MAX_SLIDES_WITHOUT_RAY = 200


@dataclass(frozen=True)
class GradedSlide:
    """`prediction` has lost its patches to `evidence`."""

    slide_id: str
    prediction: SlidePrediction
    flags: list[str]
    evidence: pd.DataFrame


def grade_slides(
    card: ModelCard,
    folds: dict[Location, bytes],
    task: Task,
    folder: RunFolder,
    cases: Sequence[list[tuple[FeatureFile, SlidePictures | None]]],
) -> Iterator[GradedSlide]:
    """Each slide's mean over the fold models. This runs on a worker or, for a few slides, on the driver."""
    from raygleason.models.kinds import model_class  # a driver that has workers has no use for torch

    models = [_load(model_class(card.model.kind), file, content, card, task) for file, content in folds.items()]
    for slides in cases:
        bags = [file.read(card.max_patches, card.seed)[0] for file, _ in slides]
        found = predict_case(models, bags, Bag.joined(bags, card.max_patches) if card.unit == "patient" else None, task)
        for (file, pictures), bag, prediction in zip(slides, bags, found, strict=True):
            evidence = explain(file.slide_id, bag, prediction, pictures, folder.explanations(file.slide_id))
            yield GradedSlide(
                file.slide_id, replace(prediction, patches={}), slide_flags(card, bag, prediction), evidence
            )


def _load(kind: Any, file: Location, content: bytes, card: ModelCard, task: Task) -> Any:
    """Format 1 has no checksums, so such a model must at least load and give finite numbers."""
    if card.checksums:
        return kind.from_bytes(content, card)
    try:
        model, middle = kind.from_bytes(content, card), np.array([card.distribution.centre] * 2, np.float32)
        with np.errstate(all="ignore"):
            is_finite = np.isfinite(kind.predict([model], Bag(middle, np.eye(2)), task).probabilities).all()
    except Exception as error:  # each library has its own error for a file that is cut short or of another shape
        raise damaged(file) from error
    if not is_finite:
        raise damaged(file)
    return model


def predict_grades(
    features: Features, card: ModelCard, model: ModelFiles, folder: RunFolder, config: Config, session: Session
) -> None:
    manifest, task = features.manifest, task_named(config.task, card.classes)
    manifest.require_usable()
    summaries = features.summarise(card.max_patches, card.seed, session)
    _require_compatible(features, summaries, card)
    if unseen := card.unseen_grades:
        manifest.note(f"The model was trained on no slide of these grades: {', '.join(unseen)}.")
    if card.unit == "patient" and not all(record.patient_id for record in manifest.usable):
        manifest.note(
            "The model learned from all of each patient's slides together, and takes a slide with no patient for a "
            "whole case. To grade a patient's slides together, give --labels a table of slides and patients."
        )
    if task.caveat and card.model.kind != "patterns":
        say(" ".join(task.caveat))
    records, folds = manifest.usable, {file: file.read() for file in map(model.fold, range(card.folds))}
    inputs = [(r.slide_id, summaries[r.slide_id].content, r.patient_id, r.site, r.truth) for r in records]
    key = digest(card, list(map(checksum, folds.values())), inputs, manifest.unit)
    if folder.info().get("experiment") != key:
        folder.archive_results()
    folder.set_config(config)

    folder.all_explanations().remove()
    grade, pictures, graded = partial(grade_slides, card, folds, task, folder), features.pictures(), {}
    slides = [(features.files[record.slide_id], pictures.get(record.slide_id)) for record in records]
    places = cases_of((record.patient_id for record in records), card.unit == "patient")
    cases = [[slides[place] for place in each] for each in places]
    uses_ray = len(records) > MAX_SLIDES_WITHOUT_RAY
    if uses_ray:
        session.require_visible(folder.info_file, features.files[records[0].slide_id].location)
    with folder.timed("grade"), progress("Grading slides", len(records)) as show:
        for each in session.map(grade, cases) if uses_ray else grade(cases):
            graded[each.slide_id] = each
            show(len(graded))
    _save_results([graded[record.slide_id] for record in records], features, card, model, folder, config)
    folder.update(experiment=key, encoder=card.encoder, width=card.width, model_folds=card.folds)
    folder.update(edges=card.graph.edges, groups=card.groups, unit=card.unit, unseen_grades=card.unseen_grades)
    folder.update(model_version=card.version or "0.1.0", trained_on_views=card.trained_on_views)
    write_report(folder)


def _save_results(
    results: list[GradedSlide],
    features: Features,
    card: ModelCard,
    model: ModelFiles,
    folder: RunFolder,
    config: Config,
) -> None:
    manifest, records, task = features.manifest, features.manifest.usable, task_named(config.task, card.classes)
    labels = [task.label(record.truth) for record in records]
    if unknown := sorted({record.value for record in records if record.value} - set(task.classes)):
        manifest.note(
            f"Not scored, since the model's classes are {', '.join(task.classes)}: {some(unknown)}. "
            "Say what they mean with --set labels.codes."
        )
    table = pd.DataFrame(
        [(each.slide_id, each.patient_id, each.site) for each in records], columns=["slide_id", "patient_id", "site"]
    )
    table["fold"] = pd.array([None] * len(table), "Int64")
    table["label"] = [task.classes[label] if label >= 0 else None for label in labels]
    found = [each.prediction for each in results]
    predictions = with_grades(table, found, task, card.threshold_value if config.threshold.target else None)
    outside, shifted = outside_task(predictions, task), np.zeros(len(predictions), bool)
    for name, rows in shifted_batches(card, predictions, found):
        shifted[rows] = True
        manifest.note(
            f"{name} are, as a batch, unlike the training slides, as another laboratory's preparation can make them. "
            "Their grades may all be off in one direction. Check some against a pathologist's, with --labels."
        )
    if outside.any():
        predictions["predicted"] = predictions["predicted"].where(outside == "", predictions["predicted_gleason"])
    predictions["flags"] = [
        "; ".join(filter(None, [flag, *each.flags, SHIFTED * is_shifted]))
        for each, flag, is_shifted in zip(results, outside, shifted.tolist(), strict=True)
    ]
    predictions["seen_in_training"], patients_checked = seen_in_training(manifest, card, model)

    metrics = None
    if any(record.truth for record in records):
        if len(scored := countable(predictions)):
            scored = scored.assign(gleason=scored["slide_id"].map(manifest.gleason()))
            metrics = compute_metrics(scored, {}, task, config, unit=manifest.unit)
            metrics["left_out"] = list(predictions["slide_id"][predictions["seen_in_training"]])
            metrics["patients_checked"] = patients_checked
            if not patients_checked:
                manifest.note(UNKNOWN)
        else:
            manifest.note(f"No new slide has a label among {', '.join(task.classes)}, so there are no metrics.")
    evidence = pd.concat([each.evidence for each in results], ignore_index=True)
    save_grades(folder, features, predictions, evidence, metrics, task)


def _require_compatible(features: Features, summaries: dict[str, FeatureSummary], card: ModelCard) -> None:
    remedy = "Extract them as the training features were" + (", or give the slides." if card.recipe else ".")
    for slide_id, summary in summaries.items():
        if summary.width != card.width:
            raise InputError(
                f"{slide_id} has features of width {summary.width}; the model takes {card.width}. {remedy}"
            )
        if summary.encoder and card.encoder and summary.encoder.casefold() != card.encoder.casefold():
            raise InputError(
                f"{slide_id} names the encoder {summary.encoder}; the model takes {card.encoder}. {remedy}"
            )
        if card.graph.edges == "spatial" and not summary.has_coordinates:
            raise InputError(
                f"{slide_id} has no coordinates, which the model needs to find each patch's neighbours. {remedy}"
            )
    provenance = features.provenance
    if provenance and card.recipe and provenance.recipe.content != card.recipe.content:
        raise InputError(
            f"These embeddings differ from the model's in scale, selection, colour, robustness or encoder. {remedy}"
        )
