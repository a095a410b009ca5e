"""A new slide's features in; its grade, its flags and its pictures out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from raygleason.features.files import FeatureFile
from raygleason.models.assessment import averaged
from raygleason.models.card import ModelCard
from raygleason.stages.explaining import explain
from raygleason.stages.worker import Worker
from raygleason.storage import Location


@dataclass(frozen=True)
class GradingTask:
    file: FeatureFile
    pictures: Location | None
    explanations: Location


@dataclass(frozen=True)
class Graded:
    slide_id: str
    probabilities: np.ndarray
    flags: list[str]
    evidence: pd.DataFrame


class Grader:
    def __init__(self, card: ModelCard, folds: list[bytes], worker: Worker) -> None:
        from raygleason.models.fold_model import FoldModel  # the driver names this class, and may have no use for torch

        self.card, self.models = card, [FoldModel.from_bytes(fold, card.graph, card.model) for fold in folds]

    def __call__(self, task: GradingTask) -> Graded:
        bag, _ = task.file.read(self.card.max_patches, self.card.seed)
        assessed = averaged([model.assess(bag) for model in self.models])
        evidence = explain(task.file.slide_id, bag, assessed, task.pictures, task.explanations)
        flags = self.card.familiar.flags(bag.features.mean(axis=0), len(bag))
        return Graded(task.file.slide_id, assessed.probabilities, flags, evidence)
