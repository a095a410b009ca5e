"""`raygleason run`."""

from raygleason.cluster.session import Session
from raygleason.flows.inspecting import inspect_slides
from raygleason.flows.preparing import prepare, require_trainable
from raygleason.flows.validating import cross_validate
from raygleason.reporting.report import write_report
from raygleason.results import GradingResult
from raygleason.runs.folder import RunFolder
from raygleason.settings import ConfigSource, Overrides, load_config
from raygleason.storage import Location, PathLike


def run(
    slides: PathLike,
    labels: PathLike,
    out: PathLike,
    *,
    config: ConfigSource = None,
    overrides: Overrides = None,
    task: str | None = None,
    address: str | None = None,
    mpp: float | None = None,
) -> GradingResult:
    """Embed the labelled slides, cross-validate a model on them, and write the report."""
    settings = load_config(config, overrides, task, mpp)
    found = inspect_slides(slides, labels, settings)
    require_trainable(found.roster, settings)
    with RunFolder(Location.of(out)).claim("training") as folder, Session(address, settings.cluster) as session:
        features, settings = prepare(found, folder, settings, session)
        cross_validate(features, [(folder, settings)], session)
        write_report(folder)
        return GradingResult.read(folder)
