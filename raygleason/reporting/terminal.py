"""A command's closing summary."""

import json
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from raygleason.messages.console import printable, some
from raygleason.runs.folder import RunFolder
from raygleason.runs.results import CheckResult, DemoResult, EmbedResult, GradingResult, Result, TableResult

CHECK_COLUMNS = ["slide_id", "status", "reason", "format", "mpp", "patient_id", "site", "gleason"]
METRIC_NAMES = {"auc": "AUC", "accuracy": "accuracy", "balanced_accuracy": "balanced", "f1": "F1", "kappa": "kappa"}
MAX_PREDICTION_ROWS = 20


def print_json(result: CheckResult) -> None:
    slides = result.slides[CHECK_COLUMNS].astype(object)
    print(json.dumps(vars(result) | {"slides": slides.where(slides.notna(), None).to_dict("records")}, indent=1))


def print_result(result: Result) -> None:
    if isinstance(result, CheckResult) and len(result.slides):
        _table(result.slides[[column for column in CHECK_COLUMNS if column != "reason"]])
    _slides(result.slides)
    match result:
        case CheckResult():
            for unit, counts in (("Patients", result.patients_per_grade), ("Slides", result.slides_per_grade)):
                if counts:
                    _line(f"{unit} per grade: " + ", ".join(f"{grade}: {count:,}" for grade, count in counts.items()))
            for problem in result.problems:
                _line(f"A run would be refused: {problem}")
        case EmbedResult():
            folder = RunFolder.at(result.out)
            _line(f"Embedded {result.slides['selected_patches'].sum():,} patches into {folder.all_embeddings}")
            _line(f"Masks and selected patches: {folder.all_pictures}")
        case TableResult():
            _table(result.table.rename(columns=lambda name: name.replace("_", "\n")))
            _line(f"'paper protocol' picks the best epoch on the test data, and is optimistic. Saved in {result.out}")
        case GradingResult():
            _grades(result)
            if isinstance(result, DemoResult):
                _line("\nA new generated slide, drawn as 4+3:")
                _grades(result.prediction)


def _slides(slides: pd.DataFrame) -> None:
    for (status, reason), group in slides[slides["reason"] != ""].groupby(["status", "reason"]):
        _line(f"{'Note' if status == 'ok' else status.capitalize()}: {some(group['slide_id'])}. {reason}")
    if len(slides):
        _line(
            "Slides: " + ", ".join(f"{count:,} {status}" for status, count in slides["status"].value_counts().items())
        )


def _grades(result: GradingResult) -> None:
    predictions = result.predictions
    if "seen_in_training" in predictions:
        shown = predictions.filter(
            regex="^(slide_id|label|predicted|predicted_gleason|tumour_share|flags|p_.*)$"
        ).dropna(axis=1, how="all")
        _table(shown.head(MAX_PREDICTION_ROWS))
        _line(f"Grades: {RunFolder.at(result.out).table('predictions', 'csv')}")
    if metrics := result.metrics:
        patients = f"of {metrics['n_patients']:,} patients" if metrics["n_patients"] else "of unknown patients"
        kind = {0: "External validation", 1: "Fixed test set"}.get(len(metrics["folds"]), "Out-of-fold")
        _line(f"{kind}, task {metrics['task']}: {metrics['n_slides']:,} slides {patients}. 95% intervals in brackets.")
        if metrics["folds"] and not metrics["n_patients"]:
            _line("No patient ids were given, so one man's slides may straddle folds and flatter these figures.")
        _table(pd.DataFrame(_row(*item) for item in ({"raygleason": metrics} | metrics["baselines"]).items()))
        if graph := metrics.get("graph"):
            _line(f"Graphs: mean degree {graph['mean_degree']:.1f}, {graph['isolated_share']:.0%} of nodes isolated.")
        if paper := metrics.get("paper_protocol"):
            _line(f"Paper's protocol (best epoch; optimistic): accuracy {paper['accuracy']:.3f}, F1 {paper['f1']:.3f}.")
    _line(f"Report: {result.report}")


def _row(name: str, metrics: dict[str, Any]) -> dict[str, Any]:
    row = {"model": name} | {title: metrics[key] for key, title in METRIC_NAMES.items() if key in metrics}
    if bounds := metrics["ci"]["auc"]:
        row["AUC"] = f"{metrics['auc']:.3f} [{bounds[0]:.3f}, {bounds[1]:.3f}]"
    return row


def _line(text: str) -> None:
    print(printable(text))


def _table(rows: pd.DataFrame) -> None:
    table = Table(*rows.columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows.itertuples(index=False):
        table.add_row(*("" if pd.isna(c) else f"{c:.3f}" if isinstance(c, float) else printable(str(c)) for c in row))
    # Wide enough never to cut a slide's id short.
    Console(markup=False, emoji=False, highlight=False, width=1000).print(table)
