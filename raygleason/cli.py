"""The command line: each command calls the Python function of its name, and prints what it gives."""

import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer import Argument, Option

import raygleason
from raygleason.errors import InputError, RaygleasonError

FAILED, UNUSABLE_INPUT, SOME_SLIDES_FAILED = 1, 2, 3

app = typer.Typer(help=raygleason.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Slides = Annotated[str, Argument(help="A slide, a folder (searched recursively), a glob or a URI.")]
Source = Annotated[str, Argument(metavar="INPUT", help="Slides, a run folder, or a folder of feature files.")]
Run = Annotated[str, Argument(metavar="RUN", help="The --out folder of an earlier command.")]
Labels = Annotated[str, Option(metavar="FILE", help="The table of grades: CSV, TSV, xlsx or Parquet.")]
MaybeLabels = Annotated[str | None, Option(metavar="FILE", help="The table of grades: CSV, TSV, xlsx or Parquet.")]
Out = Annotated[str, Option(metavar="DIR", help="The folder to write, as a path or a URI.")]
Config = Annotated[str | None, Option(metavar="NAME|FILE", help="default, demo, paper-gs7, paper-low-high, or YAML.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one setting. Repeatable.")]
Task = Annotated[str | None, Option(metavar="gs7|low-high|isup", help="What to grade. The default is gs7.")]
Address = Annotated[str | None, Option(help="A running Ray cluster. Without it, a private one starts on loopback.")]
Mpp = Annotated[float | None, Option(help="Microns per pixel, for slides with no believable scale of their own.")]


@app.command()
def demo(
    out: Out = "raygleason-demo",
    config: Config = None,
    overrides: Set = None,
    task: Task = None,
    address: Address = None,
) -> None:
    """Generate slides, train on them, write a report and grade one more."""
    _show(raygleason.demo(**locals()))


@app.command()
def check(
    slides: Annotated[str | None, Argument(help="A slide, a folder (searched recursively), a glob or a URI.")] = None,
    labels: MaybeLabels = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    config: Config = None,
    overrides: Set = None,
    task: Task = None,
    address: Annotated[str | None, Option(hidden=True)] = None,
    mpp: Mpp = None,
) -> None:
    """Show what a run would see, without starting Ray."""
    _show(raygleason.check(slides, labels, config=config, overrides=overrides, task=task, mpp=mpp), as_json)


@app.command()
def run(
    slides: Slides,
    labels: Labels,
    out: Out,
    config: Config = None,
    overrides: Set = None,
    task: Task = None,
    address: Address = None,
    mpp: Mpp = None,
) -> None:
    """The main job: embed the slides, cross-validate a model and write the report."""
    _show(raygleason.run(**locals()))


@app.command()
def embed(
    slides: Slides,
    out: Out,
    labels: MaybeLabels = None,
    config: Config = None,
    overrides: Set = None,
    task: Task = None,
    address: Address = None,
    mpp: Mpp = None,
) -> None:
    """Turn slides into Parquet embeddings."""
    _show(raygleason.embed(**locals()))


@app.command()
def train(
    features: Annotated[str, Argument(help="A run folder, or a folder of .h5, .pt or .npy feature files.")],
    labels: Labels,
    out: Out,
    config: Config = None,
    overrides: Set = None,
    task: Task = None,
    address: Address = None,
    mpp: Mpp = None,
) -> None:
    """Cross-validate on features, then save the model."""
    _show(raygleason.train(**locals()))


@app.command()
def predict(
    source: Source,
    model: Annotated[str, Option(metavar="DIR", help="The model folder of a run.")],
    out: Out,
    labels: MaybeLabels = None,
    config: Config = None,
    overrides: Set = None,
    task: Task = None,
    address: Address = None,
    mpp: Mpp = None,
) -> None:
    """Grade new slides or features. With --labels, it is an external validation."""
    _show(raygleason.predict(**locals()))


@app.command()
def report(run: Run) -> None:
    """Write a run's report.html again."""
    print(raygleason.report(run))


@app.command()
def reproduce(
    table: Annotated[str, Argument(metavar="table2|table3|table4")],
    source: Source,
    labels: Labels,
    out: Out,
    config: Config = None,
    overrides: Set = None,
    task: Task = None,
    address: Address = None,
    mpp: Mpp = None,
    test_slides: Annotated[str | None, Option(help="For table2: a second cohort to measure the extractors on.")] = None,
    test_labels: Annotated[str | None, Option(metavar="FILE", help="That cohort's grades.")] = None,
) -> None:
    """Measure one of the paper's tables, beside its published figures."""
    _show(raygleason.reproduce(**locals()))


@app.command()
def export(
    run: Run, format: Annotated[str, Option(metavar="trident|stamp|qupath", help="The tool to write for.")], out: Out
) -> None:
    """Write embeddings for TRIDENT or STAMP, or evidence for QuPath."""
    print(f"Wrote {len(raygleason.export(run, format, out))} files to {out}")


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # A scheduler's stop cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        app(arguments, prog_name="raygleason")
    except (RaygleasonError, OSError) as error:
        from raygleason.console import say

        say(f"Error: {error}")
        sys.exit(UNUSABLE_INPUT if isinstance(error, InputError) else FAILED)


def _show(result: Any, as_json: bool = False) -> None:
    from raygleason.reporting.terminal import print_json, print_result

    (print_json if as_json else print_result)(result)
    if len(result.failed):
        raise typer.Exit(SOME_SLIDES_FAILED)
