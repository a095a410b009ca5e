"""A run folder's report.html, and its figures as files."""

from raygleason.evaluation.patients import rows_by
from raygleason.reporting.contents import RunContents
from raygleason.reporting.page import render_page
from raygleason.runs.folder import RunFolder


def write_report(folder: RunFolder) -> None:
    run, figures = RunContents.read(folder), []
    if run.metrics:
        from raygleason.reporting.figures import draw_figures  # matplotlib loads more slowly than a slide is graded

        figures = draw_figures(
            rows_by(run.unit, run.scored, run.task),
            run.curves,
            run.task,
            run.unit,
            run.metrics.get("auc_within_folds", False),
        )
    for figure in figures:
        for kind, content in figure.files.items():
            folder.figure(figure.name, kind).write(content)
    folder.report_file.write(render_page(run, figures))
