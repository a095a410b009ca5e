"""What the commands give back."""

import html
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, TypeAlias

import pandas as pd

from raygleason.evaluation.tables import (
    comparison_table,
    grade_table,
    repeats_sentence,
    stability_sentences,
    summary_table,
    threshold_sentence,
)
from raygleason.messages.console import counted, some
from raygleason.runs.folder import RunFolder
from raygleason.storage.location import Location

CHECK_COLUMNS = ["slide_id", "status", "reason", "format", "mpp", "patient_id", "site", "gleason", "value"]
SHOWN_PREDICTIONS = "^(slide_id|label|predicted|predicted_gleason|tumour_share|flags|p_.*)$"
MAX_SHOWN_ROWS = 20
Part: TypeAlias = str | pd.DataFrame


class Shown(ABC):
    """The terminal, `print` and a notebook show the same sentences and tables."""

    @abstractmethod
    def parts(self) -> list[Part]: ...

    def __repr__(self) -> str:
        return "\n".join(part if isinstance(part, str) else part.to_string(index=False) for part in self.parts())

    def _repr_html_(self) -> str:
        return "".join(
            f"<p>{html.escape(part)}</p>"
            if isinstance(part, str)
            else part.to_html(index=False, border=0, max_rows=100)
            for part in self.parts()
        )


@dataclass(frozen=True, repr=False)
class Result(Shown):
    """`slides` has a row for every slide found, with its `status` and `reason`."""

    slides: pd.DataFrame

    @property
    def failed(self) -> pd.DataFrame:
        return self.slides[self.slides["status"] == "failed"]

    def parts(self) -> list[Part]:
        causes = self.slides[self.slides["reason"] != ""].groupby(["status", "reason"])
        parts: list[Part] = [
            f"{'Note' if status == 'ok' else status.capitalize()}: {some(group['slide_id'])}. {reason}"
            for (status, reason), group in causes
        ]
        counts = [f"{count:,} {status}" for status, count in self.slides["status"].value_counts().items()]
        return [*parts, "Slides: " + ", ".join(counts)] if counts else parts


@dataclass(frozen=True, repr=False)
class CheckResult(Result):
    """`problems` would stop a run. Without slides, the counts are the whole table's."""

    patients_per_grade: dict[str, int]
    slides_per_grade: dict[str, int]
    notes: list[str]
    problems: list[str]

    def as_dict(self) -> dict[str, Any]:
        slides = self.slides[CHECK_COLUMNS].astype(object)
        return vars(self) | {"slides": slides.where(slides.notna(), None).to_dict("records")}

    def parts(self) -> list[Part]:
        parts = [_as_text(self.slides[CHECK_COLUMNS].drop(columns="reason").dropna(axis=1, how="all"))] * bool(
            len(self.slides)
        ) + super().parts()
        for unit, counts in (("Patients", self.patients_per_grade), ("Slides", self.slides_per_grade)):
            if counts and (unit == "Slides" or self.slides.empty or self.slides["patient_id"].notna().any()):
                parts.append(
                    f"{unit} per {'class' if self.slides['value'].notna().any() else 'grade'}: "
                    + ", ".join(f"{grade}: {n:,}" for grade, n in counts.items())
                )
        return [*parts, *(f"A run would be refused: {problem}" for problem in self.problems)]


@dataclass(frozen=True, repr=False)
class EmbedResult(Result):
    out: str

    def embeddings(self) -> pd.DataFrame:
        """Every patch of every slide, read into memory."""
        folder = RunFolder.existing(self.out).all_embeddings
        return pd.read_parquet(folder.path, filesystem=folder.filesystem)

    def parts(self) -> list[Part]:
        folder = RunFolder.at(self.out)
        return [
            *super().parts(),
            f"Embedded {self.slides['selected_patches'].sum():,} patches into {folder.all_embeddings}",
            f"Masks and selected patches: {folder.all_pictures}",
        ]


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

    @property
    def summary(self) -> pd.DataFrame | None:
        """Each model's metrics and intervals as text, as in summary.csv."""
        return summary_table(self.metrics) if self.metrics else None

    def evidence(self) -> pd.DataFrame:
        """A row for each patch of each graded slide."""
        return RunFolder.existing(self.out).read_table("evidence")

    def parts(self) -> list[Part]:
        return [*super().parts(), *self.grade_parts()]

    def grade_parts(self) -> list[Part]:
        parts: list[Part] = []
        if "seen_in_training" in self.predictions:
            shown = self.predictions.filter(regex=SHOWN_PREDICTIONS).dropna(axis=1, how="all").head(MAX_SHOWN_ROWS)
            parts += [_as_text(shown), f"Grades: {RunFolder.at(self.out).table('predictions', 'csv')}"]
        if metrics := self.metrics:
            parts += _metric_parts(metrics)
        return [*parts, f"Report: {self.report}"]


@dataclass(frozen=True, repr=False)
class DemoResult(GradingResult):
    prediction: GradingResult

    def parts(self) -> list[Part]:
        return [*super().parts(), "\nA new generated slide, drawn as 4+3:", *self.prediction.grade_parts()]


@dataclass(frozen=True, repr=False)
class TableResult(Result):
    out: str
    table: pd.DataFrame

    def parts(self) -> list[Part]:
        return [
            *super().parts(),
            _as_text(self.table.rename(columns=lambda name: name.replace("_", " "))),
            f"'paper protocol' picks the best epoch on the test data, and is optimistic. Saved in {self.out}",
        ]


@dataclass(frozen=True, repr=False)
class Comparison(Shown):
    """For each metric, `metrics` has the `first`, the `second` and their `difference`, each a `value` and a `ci`."""

    first: str
    second: str
    task: str
    classes: list[str]
    unit: str
    n_slides: int
    n_patients: int | None
    only_in_first: int
    only_in_second: int
    metrics: dict[str, Any]

    @property
    def table(self) -> pd.DataFrame:
        names = [Location.of(each).name for each in (self.first, self.second)]
        return comparison_table(
            self.metrics, names if names[0] != names[1] and "Difference" not in names else ["First", "Second"]
        )

    def as_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def parts(self) -> list[Part]:
        left_out = f"Left out: {self.only_in_first:,} slides of the first alone, {self.only_in_second:,} of the second."
        return [
            f"First: {self.first}",
            f"Second: {self.second}",
            f"Task {self.task}, on {_cohort(vars(self))}.",
            *[left_out] * bool(self.only_in_first or self.only_in_second),
            self.table,
            "The difference is the first less the second. One whose 95% interval holds 0 may be chance.",
        ]


def _metric_parts(metrics: dict[str, Any]) -> list[Part]:
    kind = "Fixed test set" if metrics.get("fold_source") == "split" else "Out-of-fold"
    parts: list[Part] = [
        f"{kind if metrics['folds'] else 'External validation'}, task {metrics['task']}: {_cohort(metrics)}. "
        "95% intervals in brackets."
    ]
    if metrics["folds"] and metrics["grouping"] == "slide":
        parts.append("No patient ids were given, so one man's slides may straddle folds and flatter these figures.")
    parts += [*filter(None, [repeats_sentence(metrics), threshold_sentence(metrics)])]
    parts.append(summary_table(metrics).set_index("Model").T.rename_axis(index="Metric", columns=None).reset_index())
    if "by_grade" in metrics:
        parts.append(grade_table(metrics))
    if sentences := stability_sentences(metrics):
        parts.append(" ".join(["Would another scanner change the grades?", *sentences]))
    if (graph := metrics.get("graph")) and (graph["mean_degree"] or "paper_protocol" in metrics):
        parts.append(
            f"Graphs: mean degree {graph['mean_degree']:.1f}, {graph['isolated_share']:.0%} of nodes isolated."
        )
    if paper := metrics.get("paper_protocol"):
        parts.append(
            f"Paper's protocol (best epoch; optimistic): accuracy {paper['accuracy']:.3f}, F1 {paper['f1']:.3f}."
        )
    return parts


def _cohort(counts: dict[str, Any]) -> str:
    patients = counted(counts["n_patients"], "patient") if counts["n_patients"] else "unknown patients"
    unit = ", scored by patient" * (counts.get("unit") == "patient")
    return f"{counted(counts['n_slides'], 'slide')} of {patients}{unit}"


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(object).map(
        lambda cell: "" if pd.isna(cell) else f"{cell:.3f}" if isinstance(cell, float) else cell
    )
