"""`raygleason embed`."""

from typing import Unpack

from raygleason.cluster.session import Session
from raygleason.config.loading import resolve_config
from raygleason.config.options import Options
from raygleason.labels.sources import Tables, label_files
from raygleason.messages.errors import InputError
from raygleason.pipeline.embed import embed_slides
from raygleason.pipeline.finetune import prepare_extractor
from raygleason.pipeline.inputs import inspect_slides
from raygleason.runs.folder import RunFolder
from raygleason.runs.results import EmbedResult
from raygleason.storage.location import PathLike, Paths


def embed(slides: Paths, out: PathLike, labels: Tables | None = None, **options: Unpack[Options]) -> EmbedResult:
    """Turn slides into Parquet embeddings. Labels are needed only to tune the extractor, or for an mpp column."""
    config, folder = resolve_config(options), RunFolder.at(out)
    found = inspect_slides(slides, labels, config)
    if config.finetune.epochs and labels is None and found.manifest.usable:
        raise InputError(
            "This config tunes the extractor, which needs grades. Give --labels, or --set finetune.epochs=0."
        )
    with (
        folder.open_for_writing("training", label_files(labels)),
        Session(options.get("address"), config.cluster) as session,
    ):
        weights, finetuned_on = prepare_extractor(found, folder, config, session)
        embed_slides(found, weights, finetuned_on, folder, config, session)
        return EmbedResult(found.manifest.table(), folder.root.uri)
