"""What a finished run folder holds, read once for the report."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from raygleason.cohort.tasks import TASKS, Task
from raygleason.config import Config
from raygleason.errors import InputError
from raygleason.runs.folder import RunFolder


@dataclass(frozen=True)
class Contents:
    """A folder of embeddings has no predictions, and a prediction without labels has no metrics."""

    record: dict[str, Any]
    config: Config
    slides: pd.DataFrame
    predictions: pd.DataFrame | None
    metrics: dict[str, Any]
    curves: pd.DataFrame | None
    pictures: set[str]

    @classmethod
    def read(cls, folder: RunFolder) -> "Contents":
        record, present = folder.record(), {file.name for file in folder.root.files()}
        needed = ["config.yaml", "slides.parquet"]
        if record.get("kind") == "prediction":
            needed += ["predictions.parquet"]
        elif "predictions.parquet" in present or ("experiment" not in record and (folder / "work/folds").exists()):
            needed += ["predictions.parquet", "metrics.json"]
        if missing := [name for name in needed if name not in present]:
            raise InputError(f"{folder.root} has no {missing[0]}. Run its command again to finish it.")
        if "encoder" not in record and (provenance := folder.provenance()):
            record["encoder"] = provenance.recipe.encoder.label
        return cls(
            record,
            folder.config(),
            folder.read_table("slides"),
            folder.read_table("predictions") if "predictions.parquet" in present else None,
            (folder / "metrics.json").read_json() if "metrics.json" in present else {},
            folder.read_table("curves") if "curves.parquet" in present else None,
            {file.uri.removeprefix(f"{folder.root.uri}/") for file in (folder / "pictures").files(recursive=True)},
        )

    @property
    def task(self) -> Task:
        return TASKS[self.config.task]

    @property
    def is_prediction(self) -> bool:
        return self.record.get("kind") == "prediction"

    @property
    def is_cross_validation(self) -> bool:
        return bool(self.metrics) and not self.is_prediction

    @property
    def scored(self) -> pd.DataFrame:
        """The predictions that the metrics count."""
        assert self.predictions is not None
        labelled = self.predictions[self.predictions["label"].notna()]
        return labelled[~labelled["seen_in_training"]] if "seen_in_training" in labelled else labelled
