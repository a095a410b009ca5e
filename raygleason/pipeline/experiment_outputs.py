"""What a cross-validation leaves when its folds are done: the tables, the metrics, the model and the report."""

from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from raygleason.cohort.barcodes import parse_barcode
from raygleason.cohort.grade import count_grades
from raygleason.config.version import VERSION
from raygleason.evaluation.predictions import outside_task
from raygleason.evaluation.stability import stability
from raygleason.evaluation.summary import compute_metrics
from raygleason.features.bag import MEAN
from raygleason.features.summary import FeatureSummary, common_encoder
from raygleason.models.card import ModelCard, checksum, patient_fingerprint
from raygleason.models.distribution import TrainingDistribution
from raygleason.pipeline.experiment import OURS, Experiment
from raygleason.pipeline.inputs import Features
from raygleason.pipeline.outputs import save_grades
from raygleason.reporting.report import write_report
from raygleason.runs.folder import read_parquet
from raygleason.runs.manifest import Manifest


def save_experiment(experiment: Experiment, features: Features, summaries: list[FeatureSummary]) -> None:
    folder, task, encoder = experiment.folder, experiment.task, common_encoder(summaries)
    plan = experiment.plans[0]
    results = [experiment.job_files(fold).result.read_json() for fold in experiment.folds()]
    baselines = {name: _predictions(experiment, name) for name in results[0]["models"]}
    ours = baselines.pop(OURS)
    if experiment.config.model.kind == "patterns":
        ours["flags"] = outside_task(ours, task)
    evidence = pd.concat(
        [read_parquet(experiment.job_files(f).evidence) for f in experiment.folds()], ignore_index=True
    )
    metrics = _metrics(experiment, ours, baselines, results, features.manifest)
    metrics["trained_on_views"] = bool(features.provenance and features.provenance.recipe.robustness.views)
    metrics["stability"] = stability([row for result in results for row in result["regraded"]])
    if experiment.config.model.kind in ("patterns", "graph"):
        degrees = evidence["degree"]
        metrics["graph"] = {"mean_degree": float(degrees.mean()), "isolated_share": float((degrees == 0).mean())}

    curves = [
        pd.DataFrame(result["losses"], columns=["training_loss", "validation_loss"]).assign(
            fold=fold, epoch=lambda table: table.index + 1
        )
        for fold, result in zip(experiment.folds(), results, strict=True)
        if result["losses"]
    ]
    if curves:
        folder.write_table("curves", pd.concat(curves))
    if baselines:
        folder.write_table(
            "baselines", pd.concat(_first(each).assign(baseline=name) for name, each in baselines.items())
        )
    if len(experiment.plans) > 1:
        folder.write_table("repeats", ours)
    # A fold's model has learned from every slide outside it, so only a single fold stays a test of the saved model.
    is_held_out = np.all([plan["fold"] == fold for fold in experiment.folds()], axis=0)
    save_grades(
        folder, features, _first(ours), evidence, metrics, task, experiment.key, list(plan["slide_id"][is_held_out])
    )
    _save_model(experiment, features, summaries, ~is_held_out, results, metrics)
    edges = experiment.config.graph.edges
    folder.update(experiment=experiment.key, encoder=encoder, width=summaries[0].width, edges=edges)
    write_report(folder)


def _predictions(experiment: Experiment, model: str) -> pd.DataFrame:
    """Of every repeat, each in the order of its plan."""
    repeats = [
        pd.concat(
            read_parquet(experiment.job_files(fold, repeat).predictions(model)) for fold in experiment.folds(repeat)
        )
        for repeat in range(len(experiment.plans))
    ]
    return pd.concat([each.sort_index().assign(repeat=n) for n, each in enumerate(repeats)], ignore_index=True)


def _first(predictions: pd.DataFrame) -> pd.DataFrame:
    return predictions[predictions["repeat"] == 0].drop(columns="repeat")


def _metrics(
    experiment: Experiment,
    ours: pd.DataFrame,
    baselines: dict[str, pd.DataFrame],
    results: list[dict[str, Any]],
    manifest: Manifest,
) -> dict[str, Any]:
    config, task, plan, source = experiment.config, experiment.task, experiment.plans[0], experiment.fold_source
    by_site = source == "raygleason" and config.cv.group_by == "site"
    scored = ours.assign(gleason=ours["slide_id"].map(manifest.gleason()))
    metrics = compute_metrics(scored, baselines, task, config, by_site or source == "fold", experiment.unit)
    metrics["fold_source"] = source
    if by_site or config.cv.test_sites:
        metrics["grouping"] = "site"
    for fold, result in zip(metrics["folds"], results, strict=True):
        trained = set(plan["label"][plan["fold"] != fold["fold"]])
        lacking = [task.classes[label] for label in sorted(set(plan["label"][plan["scored"]]) - trained)]
        fold |= result["log"] | {"trained_without": lacking, "threshold": result["threshold"]}
        if lacking:
            manifest.note(f"Fold {fold['fold']} was trained without any slide of class {', '.join(lacking)}.")
    if config.cv.paper_protocol:
        best = pd.DataFrame([result["paper_protocol"] for result in results]).mean().to_dict()
        metrics["paper_protocol"] = best | {"note": "Optimistic: each fold's best epoch, chosen on its test slides."}
    return metrics


def _save_model(
    experiment: Experiment,
    features: Features,
    summaries: list[FeatureSummary],
    is_trained_on: np.ndarray,
    results: list[dict[str, Any]],
    metrics: dict[str, Any],
) -> None:
    config, plan, provenance, model = (
        experiment.config,
        experiment.plans[0],
        features.provenance,
        experiment.folder.model,
    )
    is_trained_on = is_trained_on & ((plan["label"] >= 0) | config.train.all_grades)
    trained_on, trained = list(compress(summaries, is_trained_on)), plan[is_trained_on]
    fingerprints = {fingerprint for summary in trained_on for fingerprint in summary.fingerprints}
    fingerprints |= {patient_fingerprint(each) for each in trained["patient_id"].dropna() if parse_barcode(each)}
    files = {model.fold(n): experiment.job_files(fold).model.read() for n, fold in enumerate(experiment.folds())}
    if features.run and provenance and provenance.recipe.encoder.tuned_sha256:
        files[model.extractor] = features.run.extractor_file.read()
    if provenance:
        # The extractor's slides, and their features too, must be known again in an external validation.
        patients = provenance.finetune_patients
        finetuned = compress(summaries, plan["slide_id"].isin(patients.slides))
        fingerprints |= {*patients.fingerprints, *(key for each in finetuned for key in each.fingerprints)}
    means, sizes = np.stack([each.pooled[MEAN] for each in trained_on]), np.array([each.patches for each in trained_on])
    card = ModelCard(
        task=config.task,
        classes=list(experiment.task.classes),
        unit=experiment.unit,
        threshold=config.threshold,
        threshold_value=metrics.get("threshold", {}).get("value"),
        folds=len(results),
        graph=config.graph,
        patterns=config.patterns,
        pooled=config.pooled,
        model=config.model,
        recipe=provenance.recipe if provenance else None,
        encoder=common_encoder(summaries),
        width=summaries[0].width,
        max_patches=config.max_bag_patches,
        seed=config.seed,
        distribution=TrainingDistribution.fit(means, sizes, [each.appearance for each in trained_on]),
        fingerprints=sorted(fingerprints),
        version=VERSION,
        checksums={file.name: checksum(content) for file, content in files.items()},
        slides_per_grade=count_grades(zip(trained["slide_id"], trained["grade"], strict=True)),
        slides_per_site=trained["site"].value_counts().sort_index().to_dict(),
        metrics={key: value for key, value in metrics.items() if key not in ("folds", "by_site")},
        groups=sorted({group for result in results for group in result["groups"]}) or None,
    )
    for file, content in files.items():
        file.write(content)
    model.card.write(card.model_dump_json())
