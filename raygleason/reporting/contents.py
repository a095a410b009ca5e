"""What a finished run folder holds, read once for the report."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from raygleason.cohort.tasks import Task, task_named
from raygleason.config.schema import Config, Unit
from raygleason.evaluation.predictions import countable
from raygleason.messages.errors import InputError
from raygleason.runs.folder import RunFolder
from raygleason.storage.location import Location


@dataclass(frozen=True)
class RunContents:
    """A folder of embeddings has no predictions, and a prediction without labels has no metrics."""

    folder: RunFolder
    info: dict[str, Any]
    config: Config
    slides: pd.DataFrame
    predictions: pd.DataFrame | None
    metrics: dict[str, Any]
    curves: pd.DataFrame | None
    pictures: set[Location]

    @classmethod
    def read(cls, folder: RunFolder) -> "RunContents":
        info, has_predictions = folder.info(), folder.has_table("predictions")
        needed = [folder.config_file, folder.table("slides")]
        if info.get("kind") == "prediction":
            needed += [folder.table("predictions")]
        elif has_predictions or ("experiment" not in info and folder.all_folds.exists()):
            needed += [folder.table("predictions"), folder.metrics_file]
        if missing := [file.name for file in needed if not file.exists()]:
            raise InputError(f"{folder.root} has no {missing[0]}. Run its command again to finish it.")
        if provenance := folder.provenance():
            info = {"encoder": provenance.recipe.label, "weights": provenance.recipe.encoder.origin} | info
        return cls(
            folder,
            info,
            folder.config(),
            folder.read_table("slides"),
            folder.read_table("predictions") if has_predictions else None,
            folder.metrics() or {},
            folder.read_table("curves") if folder.has_table("curves") else None,
            set(folder.all_pictures.files(recursive=True)),
        )

    @property
    def task(self) -> Task:
        return task_named(self.config.task, self.info.get("classes"))

    @property
    def is_prediction(self) -> bool:
        return self.info.get("kind") == "prediction"

    @property
    def is_cross_validation(self) -> bool:
        return bool(self.metrics) and not self.is_prediction

    @property
    def scored(self) -> pd.DataFrame:
        assert self.predictions is not None
        return countable(self.predictions)

    @property
    def has_patterns(self) -> bool:
        return self.config.model.kind == "patterns"

    @property
    def prediction_rule(self) -> str:
        """How the predicted class follows from the probabilities, where it need not be the likeliest."""
        if self.predictions is not None and "threshold" in self.predictions:
            return f"Predicted is {self.task.classes[1]} if its probability reaches the threshold, however low that is."
        if self.has_patterns:
            given = (
                "" if 0 in self.task.class_of_group else "These are given that the slide is in one of these classes. "
            )
            return (
                f"{given}The model first decides on cancer, then takes the median grade of a cancer, so the predicted "
                "class need not be the likeliest."
            )
        if self.task.is_binary or not self.task.is_ordered:
            return "Predicted is the likeliest class."
        return "Predicted is the median class, which is the nearest on average and need not be the likeliest."

    @property
    def unit(self) -> Unit:
        return self.metrics.get("unit", "slide")
