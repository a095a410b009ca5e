"""One config's cross-validation: its plan of folds, its key, and the reading of its slides."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from raygleason.cohort.folds import cases_of
from raygleason.cohort.tasks import Task
from raygleason.config.schema import Config, Unit
from raygleason.features.bag import Bag
from raygleason.features.files import FeatureFile
from raygleason.runs.folder import RunFolder
from raygleason.storage.layout import JobFiles, SlidePictures
from raygleason.storage.location import Location

OURS = "raygleason"


@dataclass(frozen=True)
class Experiment:
    """`key` covers all that shapes the folds, and `pictures` is what embedding drew of each slide."""

    folder: RunFolder
    config: Config
    task: Task
    unit: Unit
    fold_source: str
    plans: list[pd.DataFrame]
    """One for each repeat. The first gives the saved model, the pictures and the table of predictions."""
    key: str
    files: dict[str, FeatureFile]
    pictures: dict[str, SlidePictures]
    summaries_file: Location

    def folds(self, repeat: int = 0) -> list[int]:
        plan = self.plans[repeat]
        return np.unique(plan["fold"][plan["scored"]]).tolist()

    def job_files(self, fold: int, repeat: int = 0) -> JobFiles:
        return self.folder.fold_job(self.key, fold, repeat)

    def cases(self, slides: pd.DataFrame) -> list[list[int]]:
        """The rows that share a label: each slide alone, or all of one patient's."""
        return [list(slides.index[places]) for places in cases_of(slides["patient_id"], self.unit == "patient")]

    def read(self, slide_id: str) -> Bag:
        return self.files[slide_id].read(self.config.max_bag_patches, self.config.seed)[0]
