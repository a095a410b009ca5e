"""The command line: each command calls the Python function of its name, and prints what it gives."""

import atexit
import contextlib
import gc
import inspect
import io
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer
from typer import Argument, Option

import raygleason
from raygleason.cluster.worker import collect_garbage_rarely
from raygleason.config.options import FLAGS
from raygleason.messages.errors import InputError, RaygleasonError

FAILED, UNUSABLE_INPUT, SOME_SLIDES_FAILED = 1, 2, 3

app = typer.Typer(help=raygleason.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

SLIDES_HELP = "Slides, folders (searched recursively), globs or URIs."
LABELS = Option(metavar="FILE", help="The table of grades: CSV, TSV, xlsx or Parquet. Repeat it to join tables.")
Slides = Annotated[list[str], Argument(help=SLIDES_HELP)]
Source = Annotated[list[str], Argument(metavar="INPUT", help="Slides, a run folder, or a folder of feature files.")]
Run = Annotated[str, Argument(metavar="RUN", help="The --out folder of an earlier command.")]
Labels = Annotated[list[str], LABELS]
MaybeLabels = Annotated[list[str] | None, LABELS]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Out = Annotated[str, Option(metavar="DIR", help="The folder to write, as a path or a URI.")]


@app.callback(invoke_without_command=True)
def show_version(version: Annotated[bool, Option("--version", help="Print the version.")] = False) -> None:
    if version:
        print(raygleason.__version__)
        raise typer.Exit


def with_options(*hidden: str) -> Callable[[Callable[..., None]], None]:
    """Add a command whose `**options` are the flags of `config.options`. Those that it has no use for are hidden."""

    def add(function: Callable[..., None]) -> None:
        *own, _ = inspect.signature(function).parameters.values()
        for name, flag in FLAGS.items():
            option = Option(flag.name, metavar=flag.metavar, help=flag.help, hidden=name in hidden)
            annotation = Annotated[flag.type | None, option]  # type: ignore[name-defined]
            own.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
        function.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
        app.command()(function)

    return add


@with_options("mpp")
def demo(out: Out = "raygleason-demo", **options: Any) -> None:
    """Generate slides, train on them, write a report and grade one more."""
    _show(raygleason.demo(out, **options))


@with_options("address")
def check(
    slides: Annotated[list[str] | None, Argument(help=SLIDES_HELP)] = None,
    labels: MaybeLabels = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Show what a run would see, without starting Ray."""
    _show(raygleason.check(slides or None, labels, **options), as_json)


@with_options()
def run(slides: Slides, labels: Labels, out: Out, **options: Any) -> None:
    """The main job: embed the slides, cross-validate a model and write the report."""
    _show(raygleason.run(slides, labels, out, **options))


@with_options()
def embed(slides: Slides, out: Out, labels: MaybeLabels = None, **options: Any) -> None:
    """Turn slides into Parquet embeddings."""
    _show(raygleason.embed(slides, out, labels, **options))


@with_options()
def train(
    features: Annotated[list[str], Argument(help="A run folder, or a folder of .h5, .pt or .npy feature files.")],
    labels: Labels,
    out: Out,
    **options: Any,
) -> None:
    """Cross-validate on features, then save the model."""
    _show(raygleason.train(features, labels, out, **options))


@with_options()
def predict(
    source: Source,
    model: Annotated[str, Option(metavar="DIR", help="The model folder of a run.")],
    out: Out,
    labels: MaybeLabels = None,
    **options: Any,
) -> None:
    """Grade new slides or features. With --labels, it is an external validation."""
    _show(raygleason.predict(source, model, out, labels, **options))


@app.command()
def compare(
    first: Run,
    second: Run,
    as_json: AsJson = False,
    out: Annotated[str | None, Option(metavar="FILE", help="Also write the table as CSV.")] = None,
) -> None:
    """Two runs on their common slides, with a paired interval for each metric."""
    _show(raygleason.compare(first, second, out), as_json)


@app.command()
def view(
    run: Run,
    slides: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="Where the slides are, if they have moved or features were given."),
    ] = None,
    port: Annotated[int | None, Option(metavar="N", help="The default is any free one.")] = None,
) -> None:
    """Show the slides at full power, under their maps, in your browser."""
    with raygleason.view(run, slides or None, port) as viewer, contextlib.suppress(KeyboardInterrupt):
        print(f"Open {viewer.url}")
        print(f"From another machine, first: ssh -L {viewer.port}:127.0.0.1:{viewer.port} THIS-HOST")
        print("Ctrl-C stops it.", flush=True)
        viewer.wait()


@app.command()
def report(run: Run) -> None:
    """Write a run's report.html again."""
    print(raygleason.report(run))


@with_options()
def reproduce(
    table: Annotated[str, Argument(metavar="table2|table3|table4")],
    source: Source,
    labels: Labels,
    out: Out,
    test_slides: Annotated[str | None, Option(help="For table2: a second cohort to measure the extractors on.")] = None,
    test_labels: Annotated[str | None, Option(metavar="FILE", help="That cohort's grades.")] = None,
    **options: Any,
) -> None:
    """Measure one of the paper's tables, beside its published figures."""
    _show(raygleason.reproduce(table, source, labels, out, test_slides=test_slides, test_labels=test_labels, **options))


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
    collect_garbage_rarely()
    atexit.register(gc.freeze)  # the last collection would take most of a second
    try:
        app(arguments, prog_name="raygleason")
    except (RaygleasonError, OSError) as error:
        from raygleason.messages.console import say

        say(f"Error: {error}")
        sys.exit(UNUSABLE_INPUT if isinstance(error, InputError) else FAILED)


def _show(result: Any, as_json: bool = False) -> None:
    from raygleason.reporting.terminal import print_json, print_result

    (print_json if as_json else print_result)(result)
    if len(getattr(result, "failed", ())):
        raise typer.Exit(SOME_SLIDES_FAILED)
