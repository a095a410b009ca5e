"""How many held-out slides change their grade under changes that training did not use.

Embedding each slide again for each change would triple a run's time. So each of its patches is moved instead as the
most similar patch with a view of that change was.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import pandas as pd
from scipy.spatial.distance import cdist

from raygleason.cohort.tasks import Task
from raygleason.evaluation.predictions import with_grades
from raygleason.features.bag import Bag, Views
from raygleason.graphs.projection import Projection
from raygleason.slides.views import HELD_OUT_CHANGES

MAX_VIEWS, MAX_SLIDES_PER_FOLD = 256, 200


def as_changed(bag: Bag, views: Views, projection: Projection) -> Bag:
    distances = cdist(projection.nodes(bag.features), projection.nodes(views.features[:MAX_VIEWS]))
    return replace(bag, features=bag.features + views.shifts[distances.argmin(axis=1)])


def regrade(model: Any, bags: Iterable[Bag], views: Views, task: Task, threshold: float | None) -> Iterator[dict]:
    """A row for each slide and held-out change. The grade is the grade group or, from other models, the class."""
    changes = {name: found for name in HELD_OUT_CHANGES if len(found := views.among([name]))}
    for bag in bags if changes else ():
        versions = [bag, *(as_changed(bag, each, model.projection) for each in changes.values())]
        graded = [model.predict([model], each, task) for each in versions]
        before, *others = with_grades(pd.DataFrame(index=range(len(graded))), graded, task, threshold).to_dict(
            "records"
        )
        grade = "predicted_isup" if "predicted_isup" in before else "predicted"
        for name, after in zip(changes, others, strict=True):
            row: dict[str, Any] = {"change": name, "moved": after[grade] != before[grade]}
            if pd.notna(before.get("tumour_share")):
                row["cancer_changed"] = (after[grade] == 0) != (before[grade] == 0)
                row["tumour_share_change"] = abs(after["tumour_share"] - before["tumour_share"])
            yield row


def stability(rows: list[dict]) -> dict[str, dict[str, Any]] | None:
    """The entry of metrics.json, from every fold's rows."""
    found: dict[str, dict[str, Any]] = {}
    for name in HELD_OUT_CHANGES:
        if len(table := pd.DataFrame([row for row in rows if row["change"] == name])):
            found[name] = {"n_slides": len(table), "moved": int(table["moved"].sum())}
            if "cancer_changed" in table:
                found[name]["cancer_changed"] = int(table["cancer_changed"].sum())
                found[name]["tumour_share_change"] = float(table["tumour_share_change"].mean())
    return found or None
