"""`raygleason train`."""

from typing import Unpack

from raygleason.cluster.session import Session
from raygleason.config.options import Options
from raygleason.labels.sources import Tables, label_files
from raygleason.pipeline.cross_validate import cross_validate
from raygleason.pipeline.fixed_settings import training_config
from raygleason.pipeline.inputs import inspect_features
from raygleason.runs.folder import RunFolder
from raygleason.runs.results import GradingResult
from raygleason.storage.location import PathLike, Paths, locations


def train(features: Paths, labels: Tables, out: PathLike, **options: Unpack[Options]) -> GradingResult:
    """Cross-validate on a run's embeddings or on another tool's feature files, and save the model."""
    features, folder = locations(features), RunFolder.at(out)
    config = training_config(features, folder, options)
    found = inspect_features(features, labels, config)
    with (
        folder.open_for_writing("training", label_files(labels)),
        Session(options.get("address"), config.cluster) as session,
    ):
        cross_validate(found, [(folder, config)], session)
        return GradingResult.read(folder)
