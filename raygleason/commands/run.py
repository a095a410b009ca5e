"""`raygleason run`."""

from typing import Unpack

from raygleason.cluster.session import Session
from raygleason.config.loading import resolve_config
from raygleason.config.options import Options
from raygleason.labels.sources import Tables, label_files
from raygleason.pipeline.cross_validate import cross_validate
from raygleason.pipeline.embed import embed_slides
from raygleason.pipeline.finetune import prepare_extractor
from raygleason.pipeline.inputs import inspect_slides, require_trainable
from raygleason.runs.folder import RunFolder
from raygleason.runs.results import GradingResult
from raygleason.storage.location import PathLike, Paths


def run(slides: Paths, labels: Tables, out: PathLike, **options: Unpack[Options]) -> GradingResult:
    """Embed the labelled slides, cross-validate a model on them, and write the report."""
    config, folder = resolve_config(options), RunFolder.at(out)
    found = inspect_slides(slides, labels, config)
    require_trainable(found.manifest, config)
    with (
        folder.open_for_writing("training", label_files(labels)),
        Session(options.get("address"), config.cluster) as session,
    ):
        weights, finetuned_on = prepare_extractor(found, folder, config, session)
        features = embed_slides(found, weights, finetuned_on, folder, config, session)
        cross_validate(features, [(folder, folder.config())], session)
        return GradingResult.read(folder)
