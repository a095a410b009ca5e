"""The flags on new slides that a model cannot be trusted with: each slide's own, and those of a whole batch."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from raygleason.cohort.folds import linked_groups
from raygleason.evaluation.predictions import CAUSE, SMALL, UNLIKE
from raygleason.features.bag import MEAN, Bag
from raygleason.models.card import ModelCard
from raygleason.models.distribution import MAX_BATCH_SHIFT, MAX_BATCH_SHIFT_WITH_VIEWS, batch_shift
from raygleason.models.prediction import SlidePrediction

OTHER_TISSUE = "the tissue's structure or scale"


def slide_flags(card: ModelCard, bag: Bag, prediction: SlidePrediction) -> list[str]:
    """A slide is unlike the training slides by its features, or by a stain or a focus that is far outside theirs."""
    if prediction.offset is None:
        is_outlier = card.distribution.is_outlier(bag.pooled[MEAN])
    else:
        is_outlier = bool(np.square(prediction.offset).sum() > prediction.outlier_limit)
    differences, flags = card.distribution.differences(bag.appearance), []
    if is_outlier or differences:
        flags = [UNLIKE] if differences is None else [UNLIKE, CAUSE + ", ".join(differences or [OTHER_TISSUE])]
    return flags + [SMALL] * card.distribution.is_small(len(bag))


def shifted_batches(
    card: ModelCard, table: pd.DataFrame, found: Sequence[SlidePrediction]
) -> Iterator[tuple[str, np.ndarray]]:
    """The name and the rows of each site, or of the whole table, whose slides all lie to one side of the training's."""
    if found[0].offset is None:
        return
    offsets, patients = np.array([each.offset for each in found]), linked_groups(table["patient_id"])
    sites = table.groupby("site").indices
    batches = {f"The slides of {site}": np.asarray(rows) for site, rows in sites.items() if len(rows) < len(table)}
    batches["These slides"] = np.arange(len(table))
    limit = MAX_BATCH_SHIFT_WITH_VIEWS if card.trained_on_views else MAX_BATCH_SHIFT
    for name, rows in batches.items():
        if batch_shift(offsets[rows], patients[rows], found[0].outlier_limit) > limit:
            yield name, rows
