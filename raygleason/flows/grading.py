"""New slides' features to grades, with a saved model."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from raygleason.cluster.session import Session, Stage
from raygleason.cluster.sizing import cpu_pool
from raygleason.cohort.tasks import PRESUMES_SEVEN, TASKS
from raygleason.config import Config
from raygleason.console import progress, say, some
from raygleason.errors import InputError
from raygleason.evaluation.summary import summarise, with_grades
from raygleason.features.survey import Summary
from raygleason.flows.inspecting import Features
from raygleason.flows.saving import save_grades
from raygleason.listing import RUN_MARKER
from raygleason.models.card import ModelCard
from raygleason.runs.folder import RunFolder, file_name
from raygleason.runs.roster import Roster
from raygleason.stages.grading import Graded, Grader, GradingTask
from raygleason.stages.worker import Worker
from raygleason.storage import Location, digest

# Fewer slides than this are graded sooner than a pool of actors would start.
POOL_WORTHY_SLIDES = 200


def grade(
    features: Features, card: ModelCard, home: Location, folder: RunFolder, config: Config, session: Session
) -> None:
    roster, task = features.roster, TASKS[card.task]
    roster.require_usable()
    _require_fit(features, features.survey(card.max_patches, card.seed), card)
    if card.task == "gs7":
        say(" ".join(PRESUMES_SEVEN))
    folds = [file.read() for file in card.fold_files(home)]
    key = digest(card, folds[0], [(e.slide_id, e.fingerprints, e.patient_id, e.site, e.grade) for e in roster.usable])
    if folder.record().get("experiment") != key:
        folder.retire_results()
    folder.set_config(config)

    entries, pictures = roster.usable, features.pictures()
    explanations = {e.slide_id: f"pictures/why/{file_name(e.slide_id, digest(e.slide_id))}" for e in entries}
    (folder / "pictures/why").remove()
    tasks = {
        slide_id: GradingTask(features.files[slide_id], pictures.get(slide_id), folder / place)
        for slide_id, place in explanations.items()
    }
    graded = {}
    with folder.timed("grade"), progress("Grading slides", len(tasks)) as show:
        for each in _graded(tasks, partial(Grader, card, folds), folder, session):
            graded[each.slide_id] = each
            show(len(graded))

    results = [graded[entry.slide_id] for entry in entries]
    labels = [task.label(entry.grade) if entry.grade else -1 for entry in entries]
    table = pd.DataFrame(
        [(e.slide_id, e.patient_id, e.site) for e in entries], columns=["slide_id", "patient_id", "site"]
    )
    table["fold"] = pd.array([None] * len(table), "Int64")
    table["label"] = [task.classes[label] if label >= 0 else None for label in labels]
    predictions = with_grades(table, np.stack([each.probabilities for each in results]), task)
    predictions["flags"] = ["; ".join(each.flags) for each in results]
    predictions["seen_in_training"] = _seen(roster, card)

    metrics = None
    if roster.labels:
        scored = predictions[predictions["label"].notna() & ~predictions["seen_in_training"]]
        if len(scored):
            metrics = summarise(scored, {}, task, config)
            metrics["left_out"] = list(predictions["slide_id"][predictions["seen_in_training"]])
        else:
            roster.note(f"No new slide has a label among {', '.join(task.classes)}, so there are no metrics.")
    evidence = pd.concat([each.evidence for each in results], ignore_index=True)
    save_grades(folder, features, predictions, evidence, explanations, metrics, task)
    folder.update(experiment=key, encoder=card.encoder, width=card.width, model_folds=card.folds)


def _graded(
    tasks: dict[str, GradingTask], grader: Callable[[Worker], Grader], folder: RunFolder, session: Session
) -> Iterator[Graded]:
    if len(tasks) < POOL_WORTHY_SLIDES:
        return map(grader(Worker()), tasks.values())
    session.require_visible([folder / RUN_MARKER, next(iter(tasks.values())).file.location])
    return session.stream(tasks, lambda nodes, count: [Stage(grader, cpu_pool(nodes, count, session.limits))])


def _require_fit(features: Features, summaries: dict[str, Summary], card: ModelCard) -> None:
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
            raise InputError(f"{slide_id} has no coordinates, which the model's spatial edges need. {remedy}")
    provenance = features.provenance
    if provenance and card.recipe and provenance.recipe.content != card.recipe.content:
        raise InputError(f"These embeddings differ from the model's in scale, selection, colour or encoder. {remedy}")


def _seen(roster: Roster, card: ModelCard) -> list[bool]:
    """A slide that the model learned from is no test of it, and nor is another slide of the same patient."""
    known, entries = set(card.fingerprints), roster.usable
    same = [not known.isdisjoint(entry.fingerprints) for entry in entries]
    patients = {entry.patient_id for entry, is_same in zip(entries, same, strict=True) if is_same} - {None}
    seen = [is_same or entry.patient_id in patients for entry, is_same in zip(entries, same, strict=True)]
    if names := [entry.slide_id for entry, is_seen in zip(entries, seen, strict=True) if is_seen]:
        roster.note(
            f"The model was trained on these slides or their patients, so no metric counts them: {some(names)}."
        )
    return seen
