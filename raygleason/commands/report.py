"""`raygleason report`."""

from raygleason.reporting.report import write_report
from raygleason.runs.folder import RunFolder
from raygleason.runs.lock import hold
from raygleason.storage import PathLike


def report(run: PathLike) -> str:
    """Write a run's report and figures again, and give the report's path."""
    folder = RunFolder.existing(run)
    with hold(folder.root):
        write_report(folder)
    return (folder / "report.html").uri
