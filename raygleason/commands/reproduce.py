"""`raygleason reproduce`."""

from raygleason.cluster.session import Session
from raygleason.errors import InputError
from raygleason.flows.inheriting import training_config
from raygleason.flows.inspecting import holds_features, inspect_features, inspect_slides
from raygleason.flows.paper_tables import GRADER_ROWS, backbone_table, grader_table
from raygleason.flows.preparing import prepare, require_trainable
from raygleason.results import TableResult
from raygleason.runs.folder import RunFolder
from raygleason.settings import ConfigSource, Overrides, load_config
from raygleason.storage import Location, PathLike

CONFIGS = {"table2": "paper-gs7", "table3": "paper-gs7", "table4": "paper-low-high"}


def reproduce(
    table: str,
    source: PathLike,
    labels: PathLike,
    out: PathLike,
    *,
    config: ConfigSource = None,
    overrides: Overrides = None,
    task: str | None = None,
    address: str | None = None,
    mpp: float | None = None,
    test_slides: PathLike | None = None,
    test_labels: PathLike | None = None,
) -> TableResult:
    """One of the paper's tables: our honest figure, our figure under its protocol, and the published one.

    For table 2, `test_slides` and `test_labels` name a second cohort on which each extractor is also measured.
    """
    if table not in CONFIGS:
        raise InputError(f"The tables are {', '.join(CONFIGS)}, not {table!r}.")
    if (test_slides is None) != (test_labels is None) or (test_slides and table != "table2"):
        raise InputError("--test-slides and --test-labels go together, and with table2 only.")
    if task not in (None, wanted := load_config(CONFIGS[table]).task):
        raise InputError(f"{table} is about the task {wanted}. Leave out --task.")
    folder, config = RunFolder(Location.of(out)), config or CONFIGS[table]
    if holds_features(source):
        if table == "table2":
            raise InputError("Table 2 tunes extractors on pixels. Give slides, not features.")
        settings = training_config(source, folder, config, overrides, wanted, mpp)
        features, slides = inspect_features(source, labels, settings), None
    else:
        settings = load_config(config, overrides, wanted, mpp)
        slides = inspect_slides(source, labels, settings)
        if table != "table2":
            require_trainable(slides.roster, settings)

    with folder.claim("training"), Session(address, settings.cluster) as session:
        if slides and table == "table2":
            second = inspect_slides(test_slides, test_labels, settings) if test_slides else None
            rows, roster = backbone_table(slides, second, folder, settings, session), slides.roster
        else:
            if slides:
                features, settings = prepare(slides, folder, settings, session)
            rows = grader_table(GRADER_ROWS[table], features, folder / table, settings, session)
            roster = features.roster
        folder.write_table(table, rows, csv=True)
        return TableResult(roster.table(), folder.root.uri, rows)
