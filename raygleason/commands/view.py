"""`raygleason view`."""

from raygleason.messages.console import say
from raygleason.messages.errors import InputError
from raygleason.pipeline.inputs import discover_slides
from raygleason.reporting.contents import RunContents
from raygleason.runs.folder import RunFolder
from raygleason.runs.results import GradingResult
from raygleason.storage.location import PathLike, Paths
from raygleason.viewer.server import Viewer
from raygleason.viewer.slides import RunSlides


def view(run: PathLike | GradingResult, slides: Paths | None = None, port: int | None = None) -> Viewer:
    """Serve a run's slides under their maps, at the result's `url` and until its `close()`.

    `slides` finds those that have moved, or that go with imported features. With no `port`, a free one is taken.
    """
    contents, given = RunContents.read(RunFolder.existing(run.out if isinstance(run, GradingResult) else run)), {}
    if slides is not None:
        ids = contents.slides["slide_id"]
        given = {
            file.slide_id: file
            for file in discover_slides(slides, contents.config, lambda found: ids.isin(found).sum())
        }
        if not (count := ids.isin(given).sum()):
            raise InputError(f"No file under --slides has the name of one of this run's slides, such as {ids[0]}.")
        say(f"Found {count:,} of the run's {len(ids):,} slides.")
    return Viewer(RunSlides(contents, given), port or 0)
