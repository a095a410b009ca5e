"""`raygleason compare`."""

import pandas as pd

from raygleason.cohort.tasks import task_named
from raygleason.evaluation.comparison import compare_predictions
from raygleason.evaluation.predictions import countable
from raygleason.messages.errors import InputError
from raygleason.runs.folder import RunFolder, require_outside_models, to_csv
from raygleason.runs.results import Comparison, GradingResult
from raygleason.storage.location import Location, PathLike


def compare(
    first: PathLike | GradingResult, second: PathLike | GradingResult, out: PathLike | None = None
) -> Comparison:
    """Two runs on the slides that both scored, with a paired interval for each metric's difference.

    `out` is a CSV file for the table.
    """
    folders = [RunFolder.existing(each.out if isinstance(each, GradingResult) else each) for each in (first, second)]
    metrics = [folder.metrics() or {} for folder in folders]
    for folder, found in zip(folders, metrics, strict=True):
        if not found:
            raise InputError(f"{folder.root} has no metrics. Give the --out of run, train, or predict with --labels.")
    ours, theirs = (task_named(each["task"], each["classes"]) for each in metrics)
    if ours.classes != theirs.classes:
        raise InputError(
            f"One run is of {ours.name} ({', '.join(ours.classes)}) and the other of {theirs.name} "
            f"({', '.join(theirs.classes)}). Run both with the same --task."
        )
    found = compare_predictions(
        _scored(folders[0]),
        _scored(folders[1]),
        task=ours,
        config=folders[0].config(),
        within_folds=[each.get("auc_within_folds", False) for each in metrics],
        unit="patient" if any(each.get("unit") == "patient" for each in metrics) else "slide",
    )
    comparison = Comparison(folders[0].root.uri, folders[1].root.uri, **found)
    if out is not None:
        if (file := Location.of(out)).exists() and (file.is_folder() or file.read() != to_csv(comparison.table)):
            raise InputError(f"{file} exists, with other content. Remove it, or give --out another file name.")
        require_outside_models(file.parent)
        file.write(to_csv(comparison.table))
    return comparison


def _scored(folder: RunFolder) -> pd.DataFrame:
    return countable(folder.read_table("repeats" if folder.has_table("repeats") else "predictions"))
