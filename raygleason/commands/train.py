"""`raygleason train`."""

from raygleason.cluster.session import Session
from raygleason.flows.inheriting import training_config
from raygleason.flows.inspecting import inspect_features
from raygleason.flows.validating import cross_validate
from raygleason.reporting.report import write_report
from raygleason.results import GradingResult
from raygleason.runs.folder import RunFolder
from raygleason.settings import ConfigSource, Overrides
from raygleason.storage import Location, PathLike


def train(
    features: PathLike,
    labels: PathLike,
    out: PathLike,
    *,
    config: ConfigSource = None,
    overrides: Overrides = None,
    task: str | None = None,
    address: str | None = None,
    mpp: float | None = None,
) -> GradingResult:
    """Cross-validate on a run's embeddings or on another tool's feature files, and save the model."""
    folder = RunFolder(Location.of(out))
    settings = training_config(features, folder, config, overrides, task, mpp)
    found = inspect_features(features, labels, settings)
    with folder.claim("training"), Session(address, settings.cluster) as session:
        cross_validate(found, [(folder, settings)], session)
        write_report(folder)
        return GradingResult.read(folder)
