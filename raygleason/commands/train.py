"""`raygleason train`."""

from typing import Unpack

from raygleason.cluster.session import Session
from raygleason.config.options import Options
from raygleason.pipeline.cross_validate import cross_validate
from raygleason.pipeline.fixed_settings import training_config
from raygleason.pipeline.inputs import inspect_features
from raygleason.runs.folder import RunFolder
from raygleason.runs.results import GradingResult
from raygleason.storage.location import PathLike, Paths


def train(features: PathLike, labels: Paths, out: PathLike, **options: Unpack[Options]) -> GradingResult:
    """Cross-validate on a run's embeddings or on another tool's feature files, and save the model."""
    folder = RunFolder.at(out)
    config = training_config(features, folder, options)
    found = inspect_features(features, labels, config)
    with folder.open_for_writing("training", labels), Session(options.get("address"), config.cluster) as session:
        cross_validate(found, [(folder, config)], session)
        return GradingResult.read(folder)
