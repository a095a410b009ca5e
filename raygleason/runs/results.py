"""What the commands give back."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from raygleason.runs.folder import RunFolder


@dataclass(frozen=True, repr=False)
class Result:
    """`slides` has a row for every slide found, with its `status` and `reason`."""

    slides: pd.DataFrame

    @property
    def failed(self) -> pd.DataFrame:
        return self.slides[self.slides["status"] == "failed"]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {', '.join(vars(self))}>"


@dataclass(frozen=True, repr=False)
class CheckResult(Result):
    """`problems` would stop a run. Without slides, the counts are the whole table's."""

    patients_per_grade: dict[str, int]
    slides_per_grade: dict[str, int]
    notes: list[str]
    problems: list[str]


@dataclass(frozen=True, repr=False)
class EmbedResult(Result):
    out: str

    def embeddings(self) -> pd.DataFrame:
        """Every patch of every slide, read into memory."""
        folder = RunFolder.existing(self.out).all_embeddings
        return pd.read_parquet(folder.path, filesystem=folder.filesystem)


@dataclass(frozen=True, repr=False)
class GradingResult(Result):
    """`patients` is None where patients are unknown, and `metrics` where there are no labels."""

    out: str
    predictions: pd.DataFrame
    patients: pd.DataFrame | None
    metrics: dict[str, Any] | None

    @classmethod
    def read(cls, folder: RunFolder) -> "GradingResult":
        return cls(
            folder.read_table("slides"),
            folder.root.uri,
            folder.read_table("predictions"),
            folder.read_table("patients") if folder.has_table("patients") else None,
            folder.metrics(),
        )

    @property
    def report(self) -> str:
        return RunFolder.at(self.out).report_file.uri

    @property
    def model(self) -> str:
        """The model folder, after `run` or `train`."""
        return RunFolder.at(self.out).model.root.uri

    def evidence(self) -> pd.DataFrame:
        """A row for each patch of each graded slide."""
        return RunFolder.existing(self.out).read_table("evidence")


@dataclass(frozen=True, repr=False)
class DemoResult(GradingResult):
    prediction: GradingResult


@dataclass(frozen=True, repr=False)
class TableResult(Result):
    out: str
    table: pd.DataFrame
