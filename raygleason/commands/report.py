"""`raygleason report`."""

from raygleason.reporting.report import write_report
from raygleason.runs.folder import RunFolder
from raygleason.runs.lock import lock_folder
from raygleason.storage.location import PathLike


def report(run: PathLike) -> str:
    """Write a run's report and figures again, and give the report's path."""
    folder = RunFolder.existing(run)
    with lock_folder(folder.lock_file), folder.keeping_edits():
        write_report(folder)
    return folder.report_file.uri
