"""One fold of a cross-validation: fit on the others' patients, then grade and explain its own."""

import io
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from raygleason.cohort.tasks import TASKS
from raygleason.config import Config
from raygleason.evaluation.metrics import point_metrics
from raygleason.features.bag import Bag
from raygleason.features.survey import Summary
from raygleason.runs.folder import RunFolder, file_name
from raygleason.stages.explaining import explain
from raygleason.stages.worker import Worker
from raygleason.storage import Location, digest

# Raise this when a change to the code changes what a fold gives.
TRAINING_VERSION = 1


@dataclass(frozen=True)
class Experiment:
    """`plan` and `summaries` have the same slides in the same order. `pictures` is each slide's own folder."""

    folder: RunFolder
    config: Config
    plan: pd.DataFrame
    summaries: list[Summary]
    pictures: dict[str, Location]

    @cached_property
    def key(self) -> str:
        config = self.config
        settings = config.task, config.seed, config.selection.max_patches, config.graph, config.model, config.train
        cv = config.cv.model_dump(exclude={"bootstrap"})
        contents = [(each.fingerprints, digest(each.pooled.tobytes()), each.file.size) for each in self.summaries]
        return digest(TRAINING_VERSION, settings, cv, self.plan.to_csv(), contents)

    @property
    def jobs(self) -> list["FoldJob"]:
        return [FoldJob(self, int(fold)) for fold in np.unique(self.plan["fold"][self.plan["scored"]])]

    def explanations(self, slide_id: str) -> str:
        return f"pictures/why-{self.key}/{file_name(slide_id, digest(slide_id))}"

    def read(self, summary: Summary) -> Bag:
        return summary.file.read(self.config.selection.max_patches, self.config.seed)[0]


@dataclass(frozen=True)
class FoldJob:
    experiment: Experiment
    fold: int

    @property
    def home(self) -> Location:
        return self.experiment.folder / f"work/folds/{self.experiment.key}/{self.fold}"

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
        return (self.home / "result.json").exists()

    def result(self) -> dict[str, Any]:
        return (self.home / "result.json").read_json()

    def evidence(self) -> pd.DataFrame:
        return pd.read_parquet(io.BytesIO((self.home / "evidence.parquet").read()))

    def run(self, worker: Worker) -> None:
        # The driver makes these jobs, and has no use for torch.
        from raygleason.checkpoints import Checkpoint
        from raygleason.evaluation.baselines import baselines
        from raygleason.models.fitting import TrainingSet, fit_fold

        started, experiment = time.time(), self.experiment
        config, plan, read = experiment.config, experiment.plan, experiment.read
        columns = (plan[column].to_numpy() for column in ("group", "label", "rank", "severity"))
        training = TrainingSet(experiment.summaries, *columns)[(plan["fold"] != self.fold).to_numpy()]
        tests = [experiment.summaries[row] for row in self.tested]
        checkpoint = Checkpoint(self.home / "checkpoints", config.cluster.checkpoint_seconds)
        seed = [config.seed, self.fold]

        watch = [read(summary) for summary in tests] if config.cv.paper_protocol else []
        fit = fit_fold(training, read, config, seed, worker.device, checkpoint, watch)
        probabilities, evidence = [], []
        for summary in tests:
            slide_id, bag = summary.file.slide_id, read(summary)
            assessed = fit.model.assess(bag)
            source, target = experiment.pictures.get(slide_id), experiment.folder / experiment.explanations(slide_id)
            evidence.append(explain(slide_id, bag, assessed, source, target))
            probabilities.append(assessed.probabilities.tolist())

        others = {}
        if config.cv.baselines:
            shared = config, seed, worker.device, checkpoint / "attention"
            others = baselines(training, tests, read, fit.model.projection, *shared)
        (self.home / "model.safetensors").write(fit.model.to_bytes())
        (self.home / "evidence.parquet").write(pd.concat(evidence).to_parquet(index=False))
        result = {
            "probabilities": probabilities,
            "baselines": {name: values.tolist() for name, values in others.items()},
            "losses": np.nan_to_num(np.mean([member.losses for member in fit.members], axis=0)).tolist(),
            "paper_protocol": self._best_epoch(fit.watched_classes) if watch else None,
            "log": {"epochs": [member.epoch for member in fit.members], "worker": worker.name},
        }
        (self.home / "result.json").write_json(result | {"started": started, "finished": time.time()})
        (self.home / "checkpoints").remove()

    def _best_epoch(self, classes_by_epoch: np.ndarray) -> dict[str, float]:
        """The paper's figures: the best that any epoch did on the test fold."""
        labels = self.experiment.plan["label"].to_numpy()[self.tested]
        certain = np.eye(len(TASKS[self.experiment.config.task].classes))
        epochs = [point_metrics(labels, certain[classes]) for classes in np.unique(classes_by_epoch, axis=0)]
        return {name: max(epoch[name] or 0 for epoch in epochs) for name in ("accuracy", "f1")}
