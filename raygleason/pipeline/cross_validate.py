"""The cross-validate step: plan the folds, run them in parallel on Ray Train, and save the model and the report."""

import io
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from raygleason.cluster.session import Session
from raygleason.cluster.worker import Worker
from raygleason.cohort.barcodes import parse_barcode
from raygleason.cohort.grade import count_grades
from raygleason.cohort.tasks import TASKS
from raygleason.config.schema import Config
from raygleason.config.version import VERSION
from raygleason.evaluation.metrics import Scored, point_metrics
from raygleason.evaluation.summary import compute_metrics, outside_task, with_grades
from raygleason.features.bag import MEAN, Bag
from raygleason.features.files import FeatureFile
from raygleason.features.recipe import FinetunePatients
from raygleason.features.summary import FeatureSummary, common_encoder, read_summaries
from raygleason.messages.console import some
from raygleason.messages.errors import InputError, RaygleasonError
from raygleason.models.card import ModelCard, checksum, patient_fingerprint
from raygleason.models.distribution import TrainingDistribution
from raygleason.models.training_set import TrainingSet
from raygleason.pipeline.inputs import Features
from raygleason.pipeline.outputs import save_grades
from raygleason.reporting.explanations import explain
from raygleason.reporting.report import write_report
from raygleason.runs.folder import RunFolder
from raygleason.runs.manifest import fold_source
from raygleason.runs.splits import plan_folds
from raygleason.storage.layout import JobFiles, SlidePictures
from raygleason.storage.location import Location, digest

# Raise this when a change to the code changes what a fold gives.
TRAINING_VERSION = 2
WORKER_BASE_BYTES = 1e9
BYTES_PER_NODE_FEATURE, BYTES_PER_NODE = 10, 200


def cross_validate(features: Features, runs: Sequence[tuple[RunFolder, Config]], session: Session) -> None:
    """Several runs may differ in graph, model and training. They share the slides and the folds."""
    folder, config = runs[0]
    plan, summaries = _plan(features, runs, session)
    experiments = [Experiment.of(*run, plan, features, summaries, folder.summaries_file) for run in runs]
    for experiment, (_, given) in zip(experiments, runs, strict=True):
        if experiment.folder.info().get("experiment") != experiment.key:
            experiment.folder.archive_results()
        experiment.folder.set_config(given)

    jobs = [job for experiment in experiments for job in experiment.jobs]
    if not all(job.is_done() for job in jobs):
        session.require_visible(folder.info_file, features.files[summaries[0].slide_id].location)
        per_node = BYTES_PER_NODE + BYTES_PER_NODE_FEATURE * (config.graph.components or summaries[0].width)
        memory = WORKER_BASE_BYTES + per_node * sum(summary.patches for summary in summaries)
        with folder.timed("train"):
            session.run_jobs("Training folds", jobs, folder.ray_train_storage, config.cluster.folds_per_gpu, memory)

    encoder = common_encoder(summaries)
    for experiment in experiments:
        metrics = _save_results(experiment, features)
        _save_model(experiment, features, summaries, encoder, metrics)
        edges = experiment.config.graph.edges
        experiment.folder.update(experiment=experiment.key, encoder=encoder, width=summaries[0].width, edges=edges)
        write_report(experiment.folder)


# Each fold, on a worker


@dataclass(frozen=True)
class FoldJob:
    """Fit on the other folds' patients, then grade and explain this fold's own."""

    experiment: "Experiment"
    fold: int

    def run(self, worker: Worker) -> None:
        # The driver makes these jobs, and has no use for torch.
        from raygleason.evaluation.baselines import baselines
        from raygleason.graphs.projection import Projection
        from raygleason.models.kinds import KINDS
        from raygleason.training.checkpoints import Checkpoint

        started, experiment, files = time.time(), self.experiment, self.files
        config, read, kind = experiment.config, experiment.read, KINDS[experiment.config.model.kind]
        checkpoint, seed = Checkpoint(files.checkpoints, config.cluster.checkpoint_seconds), [config.seed, self.fold]
        others, tests = self._split()
        training = others if config.train.all_grades else others[others.labels >= 0]
        monitored = tests if config.cv.paper_protocol else []

        projection = Projection.fit(training.sampled_patches(), config.graph)  # PCA
        graphs = [kind.build_graph(read(each), projection, config.graph) for each in (*training.summaries, *monitored)]
        fit = kind.fit(training, graphs, projection, config, seed, worker.device, checkpoint)  # GCN + DiffPool
        del graphs
        if not np.isfinite(fit.losses).all():
            files.checkpoints.remove()
            raise RaygleasonError(
                f"The loss of fold {self.fold} became NaN or infinite. Lower train.learning_rate if you raised it, "
                "and check the features for extreme values."
            )

        predictions, evidence = [], []
        for summary in tests:
            slide_id, bag = summary.slide_id, read(summary)
            prediction = kind.predict([fit.model], bag, TASKS[config.task])
            target = experiment.folder.explanations(slide_id, experiment.key)
            evidence.append(explain(slide_id, bag, prediction, experiment.pictures.get(slide_id), target))
            predictions.append(prediction)

        shared = config, seed, worker.device, checkpoint / "attention"
        simpler = baselines(training, tests, read, projection, *shared) if config.cv.baselines else {}
        files.model.write(fit.model.to_bytes())
        files.evidence.write(pd.concat(evidence).to_parquet(index=False))
        result = {
            "probabilities": [each.probabilities.tolist() for each in predictions],
            "columns": [each.columns for each in predictions],
            "groups": sorted(getattr(fit.model, "groups", ())),
            "baselines": {name: values.tolist() for name, values in simpler.items()},
            "losses": fit.losses.tolist(),
            "paper_protocol": self._best_epoch(fit.monitored_classes) if monitored else None,
            "log": {"epochs": fit.epochs, "worker": worker.name, "started": started, "finished": time.time()},
        }
        files.result.write_json(result)
        files.checkpoints.remove()

    def _split(self) -> tuple[TrainingSet, list[FeatureSummary]]:
        """The slides of the other folds' patients, and this fold's test slides."""
        plan, by_id = self.experiment.plan, read_summaries(self.experiment.summaries_file, with_samples=True)
        summaries = [by_id[slide_id] for slide_id in plan["slide_id"]]
        everyone = TrainingSet(
            summaries, *(plan[column].to_numpy() for column in ("group", "label", "grade", "finetuned"))
        )
        return everyone[(plan["fold"] != self.fold).to_numpy()], [summaries[row] for row in self.tested]

    def _best_epoch(self, classes_by_epoch: np.ndarray) -> dict[str, float]:
        """The paper's figures: the best that any epoch did on the test fold."""
        labels = self.experiment.plan["label"].to_numpy()[self.tested]
        one_hot = np.eye(len(TASKS[self.experiment.config.task].classes))
        epochs = [point_metrics(Scored.of(labels, one_hot[classes])) for classes in np.unique(classes_by_epoch, axis=0)]
        return {name: max(epoch[name] or 0 for epoch in epochs) for name in ("accuracy", "f1")}

    @property
    def files(self) -> JobFiles:
        return self.experiment.folder.fold_job(self.experiment.key, self.fold)

    @property
    def tested(self) -> np.ndarray:
        plan = self.experiment.plan
        return np.flatnonzero(plan["scored"] & (plan["fold"] == self.fold))

    @property
    def steps(self) -> int:
        return 1

    def steps_done(self) -> int:
        return self.is_done()

    def is_done(self) -> bool:
        return self.files.result.exists()


@dataclass(frozen=True)
class Experiment:
    """One config's folds. `key` covers all that shapes them, and `pictures` is what embedding drew of each slide."""

    folder: RunFolder
    config: Config
    plan: pd.DataFrame
    key: str
    files: dict[str, FeatureFile]
    pictures: dict[str, SlidePictures]
    summaries_file: Location

    @classmethod
    def of(
        cls,
        folder: RunFolder,
        config: Config,
        plan: pd.DataFrame,
        features: Features,
        summaries: list[FeatureSummary],
        summaries_file: Location,
    ) -> "Experiment":
        config = config.with_edges(all(summary.has_coordinates for summary in summaries))
        model = config.graph, config.patterns, config.model, config.train
        settings = config.task, config.seed, config.max_bag_patches, model
        cv, contents = config.cv.model_dump(exclude={"bootstrap"}), [summary.content for summary in summaries]
        key = digest(TRAINING_VERSION, settings, cv, plan.to_csv(), contents)
        return cls(folder, config, plan, key, features.files, features.pictures(), summaries_file)

    @property
    def jobs(self) -> list[FoldJob]:
        return [FoldJob(self, int(fold)) for fold in np.unique(self.plan["fold"][self.plan["scored"]])]

    def read(self, summary: FeatureSummary) -> Bag:
        return self.files[summary.slide_id].read(self.config.max_bag_patches, self.config.seed)[0]


# Before and after the folds, on the driver


def _plan(
    features: Features, runs: Sequence[tuple[RunFolder, Config]], session: Session
) -> tuple[pd.DataFrame, list[FeatureSummary]]:
    """A row for each slide with its fold, and the slides' summaries in the same order."""
    (folder, config), manifest, provenance = runs[0], features.manifest, features.provenance
    if provenance and provenance.recipe.encoder.tuned_sha256 and not provenance.finetune_patients.slides:
        raise InputError("These embeddings come from a model's tuned extractor, whose patients are unknown. Use embed.")
    manifest.skip_ungraded(config)
    manifest.require_usable()
    summaries = features.summarise(config.max_bag_patches, config.seed, session, folder.summaries_file)
    common_encoder(list(summaries.values()))
    unplaced = [slide_id for slide_id, summary in summaries.items() if not summary.has_coordinates]
    if unplaced and any(each.graph.edges == "spatial" for _, each in runs):
        raise InputError(f"Spatial edges need coordinates, and {some(unplaced)} have none. Use --set graph.edges=auto.")
    if 0 < len(unplaced) < len(summaries) and config.model.kind == "patterns":
        manifest.note(f"No patch is joined to its neighbours, since some slides have no coordinates: {some(unplaced)}.")
    finetuned = FinetunePatients(slides=[each.slide_id for each in summaries.values() if each.tuned_its_encoder])
    plan = plan_folds(manifest.usable, provenance.finetune_patients if provenance else finetuned, config)
    if len(copies := plan["slide_id"][plan["fingerprint"].duplicated(keep=False)]):
        manifest.note(f"Files that are copies of each other share a fold: {some(copies)}.")
    return plan, [summaries[slide_id] for slide_id in plan["slide_id"]]


def _save_model(
    experiment: Experiment,
    features: Features,
    summaries: list[FeatureSummary],
    encoder: str | None,
    metrics: dict[str, Any],
) -> None:
    config, plan, provenance, model = experiment.config, experiment.plan, features.provenance, experiment.folder.model
    is_trained_on = (plan["label"] >= 0) | config.train.all_grades
    if len(experiment.jobs) == 1:  # a fixed test set stays a test of the saved model
        is_trained_on &= plan["fold"] != experiment.jobs[0].fold
    trained_on, trained = list(compress(summaries, is_trained_on)), plan[is_trained_on]
    fingerprints = {fingerprint for summary in trained_on for fingerprint in summary.fingerprints}
    fingerprints |= {patient_fingerprint(each) for each in trained["patient_id"].dropna() if parse_barcode(each)}
    files = {model.fold(number): job.files.model.read() for number, job in enumerate(experiment.jobs)}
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
        classes=list(TASKS[config.task].classes),
        folds=len(experiment.jobs),
        graph=config.graph,
        patterns=config.patterns,
        model=config.model,
        recipe=provenance.recipe if provenance else None,
        encoder=encoder,
        width=summaries[0].width,
        max_patches=config.max_bag_patches,
        seed=config.seed,
        distribution=TrainingDistribution.fit(means, sizes),
        fingerprints=sorted(fingerprints),
        version=VERSION,
        checksums={file.name: checksum(content) for file, content in files.items()},
        slides_per_grade=count_grades(zip(trained["slide_id"], trained["grade"], strict=True)),
        slides_per_site=trained["site"].value_counts().sort_index().to_dict(),
        metrics={key: value for key, value in metrics.items() if key not in ("folds", "by_site")},
        groups=sorted({group for job in experiment.jobs for group in job.files.result.read_json()["groups"]}) or None,
    )
    for file, content in files.items():
        file.write(content)
    model.card.write(card.model_dump_json())


def _save_results(experiment: Experiment, features: Features) -> dict[str, Any]:
    folder, config, jobs = experiment.folder, experiment.config, experiment.jobs
    task, results = TASKS[config.task], [job.files.result.read_json() for job in jobs]
    rows = np.concatenate([job.tested for job in jobs])
    order = np.argsort(rows)
    tested = experiment.plan.iloc[rows[order]].reset_index(drop=True)
    table = tested[["slide_id", "patient_id", "site", "fold"]].assign(label=np.array(task.classes)[tested["label"]])
    probabilities, columns = (
        np.concatenate([each[key] for each in results])[order] for key in ("probabilities", "columns")
    )
    predictions = with_grades(table, probabilities, task, list(columns))
    if config.model.kind == "patterns":
        predictions["flags"] = outside_task(predictions, task)
    baselines = {
        name: np.concatenate([result["baselines"][name] for result in results])[order]
        for name in results[0]["baselines"]
    }
    evidence = pd.concat([pd.read_parquet(io.BytesIO(job.files.evidence.read())) for job in jobs], ignore_index=True)

    source = fold_source(features.manifest.usable)
    by_site = source == "raygleason" and config.cv.group_by == "site"
    metrics = compute_metrics(predictions, baselines, task, config, within_folds=by_site or source == "fold")
    metrics["fold_source"] = source
    if by_site:
        metrics["grouping"] = "site"
    for fold, result in zip(metrics["folds"], results, strict=True):
        trained = set(experiment.plan["label"][experiment.plan["fold"] != fold["fold"]])
        lacking = [task.classes[label] for label in sorted(set(tested["label"]) - trained)]
        fold |= result["log"] | {"trained_without": lacking}
        if lacking:
            features.manifest.note(f"Fold {fold['fold']} was trained without any slide of class {', '.join(lacking)}.")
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
    save_grades(folder, features, predictions, evidence, metrics, task, experiment.key)
    return metrics
