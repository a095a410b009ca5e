"""The cross-validate step: plan the folds, run them in parallel on Ray Train, and save the model and the report."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from raygleason.cluster.session import Session
from raygleason.cluster.worker import Worker
from raygleason.config.schema import Config
from raygleason.evaluation.metrics import Scored, point_metrics
from raygleason.evaluation.patients import rows_by
from raygleason.evaluation.predictions import true_labels, with_grades
from raygleason.evaluation.stability import MAX_SLIDES_PER_FOLD, regrade
from raygleason.evaluation.threshold import choose_threshold
from raygleason.features.bag import MEAN, Bag, Views
from raygleason.features.recipe import FinetunePatients
from raygleason.features.summary import FeatureSummary, common_encoder, read_summaries
from raygleason.messages.console import some
from raygleason.messages.errors import InputError, RaygleasonError
from raygleason.models.prediction import SlidePrediction, predict_case
from raygleason.pipeline.experiment import OURS, Experiment
from raygleason.pipeline.experiment_outputs import save_experiment
from raygleason.pipeline.inputs import Features
from raygleason.reporting.explanations import explain
from raygleason.runs.folder import RunFolder
from raygleason.runs.manifest import fold_source, task_of
from raygleason.runs.splits import plan_folds, review_plan
from raygleason.storage.layout import JobFiles
from raygleason.storage.location import digest

if TYPE_CHECKING:
    from raygleason.models.training_set import Fit, TrainingSet

# Raise this when a change to the code changes what a fold gives.
TRAINING_VERSION = 4
# Folds that take a patch through an epoch this many times, about a minute's work, are done without Ray Train.
MAX_STEPS_WITHOUT_RAY, SLIDE_COST_IN_PATCHES = 8e6, 20
WORKER_BASE_BYTES = 1e9
BYTES_PER_NODE_FEATURE, BYTES_PER_NODE = 10, 200


def cross_validate(features: Features, runs: Sequence[tuple[RunFolder, Config]], session: Session) -> None:
    """Several runs may differ in graph, model and training. They share the slides and the folds."""
    folder, config = runs[0]
    experiments, summaries = plan_experiments(features, runs, session)
    for experiment, (_, given) in zip(experiments, runs, strict=True):
        if experiment.folder.info().get("experiment") != experiment.key:
            experiment.folder.archive_results()
        experiment.folder.set_config(given)

    jobs = [
        FoldJob(experiment, fold, repeat)
        for experiment in experiments
        for repeat in range(config.cv.repeats)
        for fold in experiment.folds(repeat)
    ]
    if not all(job.is_done() for job in jobs):
        patches = sum(summary.patches for summary in summaries)
        steps = config.train.epochs * len(jobs) * (patches + SLIDE_COST_IN_PATCHES * len(summaries))
        is_short = steps <= MAX_STEPS_WITHOUT_RAY
        if session.needs_ray or not is_short:
            session.require_visible(folder.info_file, features.files[summaries[0].slide_id].location)
        per_node = BYTES_PER_NODE + BYTES_PER_NODE_FEATURE * (config.graph.components or summaries[0].width)
        memory = WORKER_BASE_BYTES + per_node * patches
        with folder.timed("train"):
            session.run_jobs(
                "Training folds", jobs, folder.ray_train_storage, config.cluster.folds_per_gpu, memory, is_short
            )
    for experiment in experiments:
        save_experiment(experiment, features, summaries)


# Each fold, on a worker


@dataclass(frozen=True)
class FoldJob:
    """Fit on the other folds' patients, then grade and explain this fold's own."""

    experiment: Experiment
    fold: int
    repeat: int = 0

    def run(self, worker: Worker) -> None:
        # The driver makes these jobs, and has no use for torch.
        from raygleason.models.kinds import fit_baselines, model_class
        from raygleason.training.checkpoints import Checkpoint

        started, experiment, files, config = time.time(), self.experiment, self.files, self.experiment.config
        plan, seed = experiment.plans[self.repeat], [config.seed, self.fold, *([self.repeat] if self.repeat else [])]
        others = plan[(plan["fold"] != self.fold) & ((plan["label"] >= 0) | config.train.all_grades)]
        tests = plan[(plan["fold"] == self.fold) & plan["scored"]]
        fitting = config, seed, worker.device, Checkpoint(files.checkpoints, config.cluster.checkpoint_seconds)

        training, views = self._training_set(others)  # nuisance directions, PCA
        monitored = [list(map(experiment.read, tests["slide_id"]))] if config.cv.paper_protocol else []
        fit = model_class(config.model.kind).fit(training, *fitting, *monitored)  # graphs, GCN + DiffPool
        if not np.isfinite(fit.losses).all():
            files.checkpoints.remove()
            raise RaygleasonError(
                f"The loss of fold {self.fold} became NaN or infinite. Lower train.learning_rate if you raised it, "
                "and check the features for extreme values."
            )
        fits = {OURS: fit} | (fit_baselines(training, *fitting) if config.cv.baselines else {})
        thresholds = self._thresholds(fits, others, training.held_out(config.cv.inner_folds, seed))
        del training

        models = {name: each.model for name, each in fits.items()}
        predictions, evidence = self._grade(models, tests, thresholds, explains=not self.repeat)
        regraded = []
        if not self.repeat:
            bags = map(experiment.read, tests["slide_id"][:MAX_SLIDES_PER_FOLD])
            regraded = list(regrade(fit.model, bags, views, experiment.task, thresholds.get(OURS)))
            files.model.write(fit.model.to_bytes())
            files.evidence.write(pd.concat(evidence).to_parquet(index=False))
        for name, table in predictions.items():
            files.predictions(name).write(table.to_parquet())
        result = {
            "models": list(fits),
            "threshold": thresholds.get(OURS),
            "groups": sorted(getattr(fit.model, "groups", ())),
            "regraded": regraded,
            "losses": fit.losses.tolist(),
            "paper_protocol": self._best_epoch(fit.monitored_classes, tests)
            if fit.monitored_classes is not None and monitored
            else None,
            "log": {"epochs": fit.epochs, "worker": worker.name, "started": started, "finished": time.time()},
        }
        files.result.write_json(result)
        files.checkpoints.remove()

    def _training_set(self, slides: pd.DataFrame) -> tuple["TrainingSet", Views]:
        """Also these slides' views. Where a label is the patient's, it applies to the bag of all his slides."""
        from raygleason.graphs.nuisance import Nuisance
        from raygleason.graphs.projection import Projection
        from raygleason.models.training_set import TrainingSet

        experiment, config = self.experiment, self.experiment.config
        summaries = read_summaries(experiment.summaries_file, with_samples=True)
        sample = np.concatenate([summaries[each].sample for each in slides["slide_id"]])
        views = Views.joined([summaries[each].views for each in slides["slide_id"]])
        nuisance = Nuisance.fit(sample, views)
        projection = Projection.fit(sample, config.graph, nuisance)
        cases, bags, pooled, means = experiment.cases(slides), [], [], []
        for slide_ids in (list(slides["slide_id"][rows]) for rows in cases):
            parts = list(map(experiment.read, slide_ids))
            bag = Bag.joined(parts, config.max_bag_patches)
            bags.append(replace(bag, features=projection.nodes(bag.features)))
            pooled.append(bag.pooled if len(parts) > 1 else summaries[slide_ids[0]].pooled)
            means.append(projection.nodes(np.stack([summaries[each].pooled[MEAN] for each in slide_ids])))
        firsts = slides.loc[[rows[0] for rows in cases]]
        columns = (firsts[column].to_numpy() for column in ("group", "label", "grade", "finetuned"))
        return TrainingSet(experiment.task, nuisance, projection, bags, np.stack(pooled), means, *columns), views

    def _thresholds(self, fits: dict[str, "Fit"], slides: pd.DataFrame, held_out: np.ndarray) -> dict[str, float]:
        """Each model's, from the training slides, each graded by the member that did not learn from it."""
        experiment, task = self.experiment, self.experiment.task
        if not (target := experiment.config.threshold.target):
            return {}
        cases, graded = experiment.cases(slides), defaultdict(list)
        for number, is_out in enumerate(held_out.T):
            members = {name: fit.members[number] for name, fit in fits.items() if number < len(fit.members)}
            rows = slides.loc[list(chain.from_iterable(compress(cases, is_out)))].query("label >= 0")
            for name, table in self._grade(members, rows, {})[0].items() if len(rows) else ():
                graded[name].append(rows_by(experiment.unit, table, task))
        tables = {name: pd.concat(parts) for name, parts in graded.items()}
        return {
            name: choose_threshold(table[task.probability_columns[1]].to_numpy(), true_labels(table, task), *target)
            for name, table in tables.items()
        }

    def _grade(
        self, models: dict[str, Any], slides: pd.DataFrame, thresholds: dict[str, float], explains: bool = False
    ) -> tuple[dict[str, pd.DataFrame], list[pd.DataFrame]]:
        """Each model's table of predictions, and each slide's evidence under ours."""
        experiment, task, evidence = self.experiment, self.experiment.task, []
        cases = experiment.cases(slides)
        found: dict[str, list[SlidePrediction]] = {name: [] for name in models}
        for slide_ids in (list(slides["slide_id"][rows]) for rows in cases):
            bags = list(map(experiment.read, slide_ids))
            whole = Bag.joined(bags, experiment.config.max_bag_patches) if experiment.unit == "patient" else None
            for name, model in models.items():
                for slide_id, bag, each in zip(slide_ids, bags, predict_case([model], bags, whole, task), strict=True):
                    if explains and name == OURS:
                        target = experiment.folder.explanations(slide_id, experiment.key)
                        evidence.append(explain(slide_id, bag, each, experiment.pictures.get(slide_id), target))
                    found[name].append(replace(each, patches={}))
        rows = slides.loc[list(chain.from_iterable(cases))]
        table = rows[["slide_id", "patient_id", "site", "fold"]].assign(label=np.array(task.classes)[rows["label"]])
        return {name: with_grades(table, each, task, thresholds.get(name)) for name, each in found.items()}, evidence

    def _best_epoch(self, classes_by_epoch: np.ndarray, tests: pd.DataFrame) -> dict[str, float]:
        """The paper's figures: the best that any epoch did on the test fold."""
        labels, one_hot = tests["label"].to_numpy(), np.eye(len(self.experiment.task.classes))
        epochs = [point_metrics(Scored.of(labels, one_hot[classes])) for classes in np.unique(classes_by_epoch, axis=0)]
        return {name: max(epoch[name] or 0 for epoch in epochs) for name in ("accuracy", "f1")}

    @property
    def files(self) -> JobFiles:
        return self.experiment.job_files(self.fold, self.repeat)

    @property
    def steps(self) -> int:
        return 1

    def steps_done(self) -> int:
        return self.is_done()

    def is_done(self) -> bool:
        return self.files.result.exists()


# Before the folds, on the driver


def plan_experiments(
    features: Features, runs: Sequence[tuple[RunFolder, Config]], session: Session | None
) -> tuple[list[Experiment], list[FeatureSummary]]:
    """An experiment for each run, and the slides' summaries in the order of their plans."""
    (folder, config), manifest, provenance = runs[0], features.manifest, features.provenance
    if provenance and provenance.recipe.encoder.tuned_sha256 and not provenance.finetune_patients.slides:
        raise InputError("These embeddings come from a model's tuned extractor, whose patients are unknown. Use embed.")
    manifest.skip_ungraded(config)
    manifest.require_usable()
    by_id = features.summarise(config.max_bag_patches, config.seed, session, folder.summaries_file)
    common_encoder(list(by_id.values()))
    unplaced = [slide_id for slide_id, summary in by_id.items() if not summary.has_coordinates]
    if unplaced and any(each.graph.edges == "spatial" for _, each in runs):
        raise InputError(f"Spatial edges need coordinates, and {some(unplaced)} have none. Use --set graph.edges=auto.")
    if 0 < len(unplaced) < len(by_id) and config.model.kind == "patterns":
        manifest.note(f"No patch is joined to its neighbours, since some slides have no coordinates: {some(unplaced)}.")

    records, task = manifest.usable, task_of(manifest.usable, config)
    finetuned = FinetunePatients(slides=[each.slide_id for each in by_id.values() if each.tuned_its_encoder])
    excluded = provenance.finetune_patients if provenance else finetuned
    plans = [plan_folds(records, excluded, config, repeat) for repeat in range(config.cv.repeats)]
    if len(copies := plans[0]["slide_id"][plans[0]["fingerprint"].duplicated(keep=False)]):
        manifest.note(f"Files that are copies of each other share a fold: {some(copies)}.")
    for note in review_plan(plans[0], task, config, manifest.unit):
        manifest.note(note)
    summaries = [by_id[slide_id] for slide_id in plans[0]["slide_id"]]

    experiments, source = [], fold_source(records, config)
    inputs = manifest.unit, task.classes, [plan.to_csv() for plan in plans], [each.content for each in summaries]
    for own_folder, given in runs:
        own = given.with_edges(not unplaced)
        model = own.graph, own.patterns, own.pooled, own.model, own.train, own.threshold
        settings = own.task, own.seed, own.max_bag_patches, model, own.cv.model_dump(exclude={"bootstrap"})
        shared = features.files, features.pictures(), folder.summaries_file
        key = digest(TRAINING_VERSION, settings, inputs)
        experiments.append(Experiment(own_folder, own, task, manifest.unit, source, plans, key, *shared))
    return experiments, summaries
