"""How many held-out slides change their grade on a simulated scanner that training did not use.

Embedding each slide again would double a run's time. So the shifts that this scanner made to the features of some other
patches are added to the slide's patches instead.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from raygleason.cohort.tasks import Task
from raygleason.evaluation.predictions import with_grades
from raygleason.features.bag import Bag, Views
from raygleason.slides.views import HELD_OUT_CHANGE

MAX_SLIDES_PER_FOLD = 200


def regrade(model: Any, bags: Iterable[Bag], views: Views, task: Task, threshold: float | None) -> Iterator[dict]:
    """A row for each slide. Its grade is the grade group or, from a model that gives none, the class."""
    shifts, rng = views.among([HELD_OUT_CHANGE]).shifts, np.random.default_rng(0)
    for bag in bags if len(shifts) else ():
        rescanned = replace(bag, features=bag.features + rng.choice(shifts, len(bag)))
        graded = [model.predict([model], each, task) for each in (bag, rescanned)]
        before, after = with_grades(pd.DataFrame(index=range(2)), graded, task, threshold).to_dict("records")
        grade = "predicted_isup" if "predicted_isup" in before else "predicted"
        row: dict[str, Any] = {"moved": after[grade] != before[grade]}
        if pd.notna(before.get("tumour_share")):
            row["cancer_changed"] = (after[grade] == 0) != (before[grade] == 0)
            row["tumour_share_change"] = abs(after["tumour_share"] - before["tumour_share"])
        yield row


def stability(rows: list[dict]) -> dict[str, Any] | None:
    """The entry of metrics.json, from every fold's rows."""
    if not len(table := pd.DataFrame(rows)):
        return None
    found: dict[str, Any] = {"n_slides": len(table), "moved": int(table["moved"].sum())}
    if "cancer_changed" in table:
        found["cancer_changed"] = int(table["cancer_changed"].sum())
        found["tumour_share_change"] = float(table["tumour_share_change"].mean())
    return found
