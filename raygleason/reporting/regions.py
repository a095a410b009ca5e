"""The tumour's regions: patches of one pattern that touch, as polygons."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import shapely
from shapely.geometry import mapping

from raygleason.cohort.scores import PATTERNS

# In patch sides. Corners are rounded to whole pixels, so neighbours can lie one apart.
CLOSED_GAP = 0.01
TELLING_SHARE = 0.1


@dataclass(frozen=True)
class Region:
    """`pattern` is None for a model without patterns. `surest` is the row of its surest patch."""

    pattern: int | None
    geometry: dict[str, Any]
    """A GeoJSON polygon."""
    patches: int
    probability: float
    surest: int


def find_regions(patches: pd.DataFrame) -> list[Region]:
    """Of one slide's evidence. The highest pattern comes first, and within a pattern the largest and surest.

    A model without patterns has regions of the tenth of the patches that speak most for the higher grade.
    """
    if "p_tumour" not in patches:
        evidence = patches["evidence"].to_numpy(float)
        telling = (evidence > 0) & (evidence >= np.quantile(evidence, 1 - TELLING_SHARE))
        return _joined(patches, np.flatnonzero(telling), 1 / (1 + np.exp(-evidence.clip(-30))), None)
    regions = []
    for pattern in PATTERNS[::-1]:
        probabilities = (patches["p_tumour"].fillna(1) * patches[f"p_pattern_{pattern}"]).to_numpy(float)
        regions += _joined(patches, np.flatnonzero(patches["cluster"] == pattern), probabilities, pattern)
    return regions


def _joined(patches: pd.DataFrame, rows: np.ndarray, probabilities: np.ndarray, pattern: int | None) -> list[Region]:
    if not len(rows):
        return []
    (x, y), side = patches[["x", "y"]].to_numpy(float)[rows].T, float(patches["size"].iloc[0])
    gap = CLOSED_GAP * side
    merged = shapely.union_all(shapely.box(x - gap, y - gap, x + side + gap, y + side + gap))
    outlines = shapely.get_parts(merged.buffer(-gap, join_style="mitre").simplify(0))
    inside, owners = shapely.STRtree(outlines).query(shapely.points(x + side / 2, y + side / 2), "within")
    regions = []
    for owner, members in pd.Series(rows[inside]).groupby(owners):
        own, geometry = probabilities[members], mapping(shapely.transform(outlines[owner], lambda xy: xy.round(2)))
        regions.append(Region(pattern, geometry, len(own), float(own.mean()), int(members.iloc[own.argmax()])))
    return sorted(regions, key=lambda region: -region.patches * region.probability)
