"""The report's HTML: one file that holds all but the slides' pictures."""

import base64
import functools
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from typing import TYPE_CHECKING

import jinja2

from raygleason.evaluation.tables import (
    METRICS,
    grade_table,
    headline_metric,
    models_of,
    repeats_sentence,
    threshold_sentence,
)
from raygleason.messages.console import counted
from raygleason.reporting import pictures
from raygleason.reporting.caveats import caveats
from raygleason.reporting.contents import RunContents
from raygleason.reporting.methods import methods
from raygleason.reporting.tables import grade_counts, remarks, slide_table
from raygleason.reporting.verdict import verdict

if TYPE_CHECKING:
    from raygleason.reporting.figures import SavedFigure


def render_page(run: RunContents, figures: Sequence["SavedFigure"]) -> str:
    style, script = (
        "".join((files(__package__) / "templates" / name).read_text("utf-8") for name in names)
        for names in (("base.css", "report.css"), ("slide-list.js", "report.js"))
    )
    return render(
        "report.html",
        run=run,
        metrics=run.metrics,
        question=run.task.title,
        verdict=verdict(run.metrics),
        metric_names={key: name for key, name in METRICS.items() if key in run.metrics},
        headline=headline_metric(run.metrics),
        models=models_of(run.metrics) if run.metrics else {},
        agreement=grade_table(run.metrics),
        conditions=f"{threshold_sentence(run.metrics)} {repeats_sentence(run.metrics)}",
        breakdowns={
            "fold": {fold["fold"]: fold for fold in run.metrics.get("folds", ())},
            "site": run.metrics.get("by_site"),
        },
        statuses=run.slides["status"].value_counts().to_dict(),
        caveats=list(caveats(run)),
        figures=figures,
        grades=grade_counts(run),
        remarks=remarks(run),
        slide_table=slide_table(run),
        methods=methods(run),
        style=style,
        script=script,
    )


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(
        base64=_base64,
        sha256=lambda text: _base64(hashlib.sha256(text.encode()).digest()),
        colour=lambda channels: "#{:02x}{:02x}{:02x}".format(*channels),
        score=lambda value: "–" if value is None else f"{value:.3f}".replace("-", "−"),
        commas="{:,}".format,
        counted=counted,
        duration=_duration,
    )
    environment.globals["palette"] = pictures
    return environment


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
