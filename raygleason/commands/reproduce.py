"""`raygleason reproduce`."""

from typing import Unpack

from raygleason.cluster.session import Session
from raygleason.config.loading import load_config, resolve_config
from raygleason.config.options import Options
from raygleason.labels.sources import Tables, label_files
from raygleason.messages.errors import InputError
from raygleason.pipeline.embed import embed_slides
from raygleason.pipeline.finetune import prepare_extractor
from raygleason.pipeline.fixed_settings import training_config
from raygleason.pipeline.inputs import holds_features, inspect_features, inspect_slides, require_trainable
from raygleason.pipeline.paper_tables import GRADER_ROWS, backbone_table, grader_table
from raygleason.runs.folder import RunFolder
from raygleason.runs.results import TableResult
from raygleason.storage.location import PathLike, Paths, locations

CONFIGS = {"table2": "paper-gs7", "table3": "paper-gs7", "table4": "paper-low-high"}


def reproduce(
    table: str,
    source: Paths,
    labels: Tables,
    out: PathLike,
    *,
    test_slides: Paths | None = None,
    test_labels: Tables | None = None,
    **options: Unpack[Options],
) -> TableResult:
    """One of the paper's tables: our honest figure, our figure under its protocol, and the published one.

    For table 2, `test_slides` and `test_labels` name a second cohort on which each extractor is also measured.
    """
    if table not in CONFIGS:
        raise InputError(f"The tables are {', '.join(CONFIGS)}, not {table!r}.")
    if (test_slides is None) != (test_labels is None) or (test_slides is not None and table != "table2"):
        raise InputError("--test-slides and --test-labels go together, and with table2 only.")
    if options.get("task") not in (None, wanted := load_config(CONFIGS[table]).task):
        raise InputError(f"{table} is about the task {wanted}. Leave out --task.")
    folder = RunFolder.at(out)
    options.update({"config": options.get("config") or CONFIGS[table], "task": wanted})
    if holds_features(source := locations(source)):
        if table == "table2":
            raise InputError("Table 2 tunes extractors on pixels. Give slides, not features.")
        config = training_config(source, folder, options)
        features, slides = inspect_features(source, labels, config), None
    else:
        config = resolve_config(options)
        slides = inspect_slides(source, labels, config)
        if table != "table2":
            require_trainable(slides.manifest, config)

    with (
        folder.open_for_writing("training", label_files(labels)),
        Session(options.get("address"), config.cluster) as session,
    ):
        if slides and table == "table2":
            second = inspect_slides(test_slides, test_labels, config) if test_slides is not None else None
            rows, manifest = backbone_table(slides, second, folder, config, session), slides.manifest
        else:
            if slides:
                weights, finetuned_on = prepare_extractor(slides, folder, config, session)
                features = embed_slides(slides, weights, finetuned_on, folder, config, session)
                config = folder.config()
            rows = grader_table(GRADER_ROWS[table], features, folder.root / table, config, session)
            manifest = features.manifest
        folder.write_table(table, rows, csv=True)
        return TableResult(manifest.table(), folder.root.uri, rows)
