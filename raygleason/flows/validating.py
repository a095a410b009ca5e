"""Cross-validation: plan the folds, run them, and save what they found."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from raygleason.cluster.session import Session
from raygleason.cohort.tasks import TASKS
from raygleason.config import Config
from raygleason.console import some
from raygleason.errors import InputError
from raygleason.evaluation.summary import summarise, with_grades
from raygleason.features.bag import MEAN
from raygleason.features.recipe import Tutors
from raygleason.features.survey import common_encoder
from raygleason.flows.inspecting import Features
from raygleason.flows.saving import save_grades
from raygleason.listing import RUN_MARKER
from raygleason.models.card import CARD, EXTRACTOR, Familiar, ModelCard
from raygleason.runs.folder import RunFolder
from raygleason.runs.plan import plan_folds
from raygleason.stages.fold import Experiment

WORKER_BASE_BYTES = 1e9
BYTES_PER_NODE_FEATURE, BYTES_PER_NODE = 10, 200


def cross_validate(features: Features, runs: Sequence[tuple[RunFolder, Config]], session: Session) -> None:
    """Several runs may differ in graph, model and training. They share the slides and the folds."""
    (folder, config), roster, provenance = runs[0], features.roster, features.provenance
    if provenance and provenance.recipe.encoder.tuned_sha256 and not provenance.tutors.slides:
        raise InputError("These embeddings come from a model's tuned extractor, whose patients are unknown. Use embed.")
    roster.skip_ungraded(config)
    roster.require_usable()
    summaries = features.survey(config.selection.max_patches, config.seed)
    encoder = common_encoder(list(summaries.values()))
    bare = [slide_id for slide_id, summary in summaries.items() if not summary.has_coordinates]
    if bare and any(each.graph.edges == "spatial" for _, each in runs):
        raise InputError(f"Spatial edges need coordinates, and {some(bare)} have none. Use --set graph.edges=knn.")
    marked = Tutors(slides=[slide_id for slide_id, summary in summaries.items() if summary.tuned_its_encoder])
    plan = plan_folds(roster.usable, provenance.tutors if provenance else marked, config)
    if len(copies := plan["slide_id"][plan["fingerprint"].duplicated(keep=False)]):
        roster.note(f"Files that are copies of each other share a fold: {some(copies)}.")
    ordered = [summaries[slide_id] for slide_id in plan["slide_id"]]
    experiments = [Experiment(*run, plan, ordered, features.pictures()) for run in runs]
    for experiment in experiments:
        if experiment.folder.record().get("experiment") != experiment.key:
            experiment.folder.retire_results()
        experiment.folder.set_config(experiment.config)

    jobs = [job for experiment in experiments for job in experiment.jobs]
    if not all(job.is_done() for job in jobs):
        session.require_visible([folder / RUN_MARKER, ordered[0].file.location])
        per_node = BYTES_PER_NODE + BYTES_PER_NODE_FEATURE * (config.graph.components or ordered[0].width)
        memory = WORKER_BASE_BYTES + per_node * sum(summary.patches for summary in ordered)
        with folder.timed("train"):
            session.share_out("Training folds", jobs, folder / "work/ray", config.cluster.folds_per_gpu, memory)
    for experiment in experiments:
        _save_model(experiment, features, encoder)
        _save_results(experiment, features)
        experiment.folder.update(experiment=experiment.key, encoder=encoder, width=ordered[0].width)


def _save_results(experiment: Experiment, features: Features) -> None:
    folder, config, jobs = experiment.folder, experiment.config, experiment.jobs
    task, results = TASKS[config.task], [job.result() for job in jobs]
    rows = np.concatenate([job.tested for job in jobs])
    order = np.argsort(rows)
    tested = experiment.plan.iloc[rows[order]].reset_index(drop=True)
    table = tested[["slide_id", "patient_id", "site", "fold"]].assign(label=np.array(task.classes)[tested["label"]])
    predictions = with_grades(table, np.concatenate([result["probabilities"] for result in results])[order], task)
    baselines = {
        name: np.concatenate([result["baselines"][name] for result in results])[order]
        for name in results[0]["baselines"]
    }
    evidence = pd.concat([job.evidence() for job in jobs], ignore_index=True)

    metrics: dict[str, Any] = summarise(predictions, baselines, task, config)
    if config.cv.group_by == "site":
        metrics["grouping"] = "site"
    for fold, result in zip(metrics["folds"], results, strict=True):
        fold |= result["log"] | {"started": result["started"], "finished": result["finished"]}
    degrees = evidence["degree"]
    metrics["graph"] = {"mean_degree": float(degrees.mean()), "isolated_share": float((degrees == 0).mean())}
    if config.cv.paper_protocol:
        best = pd.DataFrame([result["paper_protocol"] for result in results]).mean().to_dict()
        metrics["paper_protocol"] = best | {"note": "Optimistic: each fold's best epoch, chosen on its test slides."}

    curves = [
        pd.DataFrame(result["losses"], columns=["training_loss", "validation_loss"]).assign(
            fold=job.fold, epoch=lambda table: table.index + 1
        )
        for job, result in zip(jobs, results, strict=True)
    ]
    folder.write_table("curves", pd.concat(curves))
    if baselines:
        others = [with_grades(table.assign(baseline=name), theirs, task) for name, theirs in baselines.items()]
        folder.write_table("baselines", pd.concat(others))
    explanations = {slide_id: experiment.explanations(slide_id) for slide_id in predictions["slide_id"]}
    save_grades(folder, features, predictions, evidence, explanations, metrics, task)


def _save_model(experiment: Experiment, features: Features, encoder: str | None) -> None:
    config, provenance, home = experiment.config, features.provenance, experiment.folder / "model"
    learned = (experiment.plan["label"] >= 0) | config.train.all_grades
    summaries = [summary for summary, used in zip(experiment.summaries, learned, strict=True) if used]
    fingerprints = {fingerprint for summary in summaries for fingerprint in summary.fingerprints}
    if provenance:
        # The extractor's slides, and their features too, must be known again in an external validation.
        tutors = compress(experiment.summaries, experiment.plan["slide_id"].isin(provenance.tutors.slides))
        fingerprints |= {*provenance.tutors.fingerprints, *(mark for each in tutors for mark in each.fingerprints)}
    card = ModelCard(
        task=config.task,
        classes=list(TASKS[config.task].classes),
        folds=len(experiment.jobs),
        graph=config.graph,
        model=config.model,
        recipe=provenance.recipe if provenance else None,
        encoder=encoder,
        width=summaries[0].width,
        max_patches=config.selection.max_patches,
        seed=config.seed,
        familiar=Familiar.fit(np.stack([s.pooled[MEAN] for s in summaries]), np.array([s.patches for s in summaries])),
        fingerprints=sorted(fingerprints),
    )
    for job, file in zip(experiment.jobs, card.fold_files(home), strict=True):
        file.write((job.home / "model.safetensors").read())
    if features.run and card.recipe and card.recipe.encoder.tuned_sha256:
        (home / EXTRACTOR).write((features.run / f"extractor/{EXTRACTOR}").read())
    (home / CARD).write(card.model_dump_json())
