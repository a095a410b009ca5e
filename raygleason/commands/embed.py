"""`raygleason embed`."""

from raygleason.cluster.session import Session
from raygleason.errors import InputError
from raygleason.flows.inspecting import inspect_slides
from raygleason.flows.preparing import prepare
from raygleason.results import EmbedResult
from raygleason.runs.folder import RunFolder
from raygleason.settings import ConfigSource, Overrides, load_config
from raygleason.storage import Location, PathLike


def embed(
    slides: PathLike,
    out: PathLike,
    labels: PathLike | None = None,
    *,
    config: ConfigSource = None,
    overrides: Overrides = None,
    task: str | None = None,
    address: str | None = None,
    mpp: float | None = None,
) -> EmbedResult:
    """Turn slides into Parquet embeddings. Labels are needed only to tune the extractor, or for an mpp column."""
    settings = load_config(config, overrides, task, mpp)
    found = inspect_slides(slides, labels, settings)
    if settings.finetune.epochs and labels is None and found.roster.usable:
        raise InputError(
            "This config tunes the extractor, which needs grades. Give --labels, or --set finetune.epochs=0."
        )
    with RunFolder(Location.of(out)).claim("training") as folder, Session(address, settings.cluster) as session:
        prepare(found, folder, settings, session)
        return EmbedResult(found.roster.table(), folder.root.uri)
