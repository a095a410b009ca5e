"""Why a slide got its grade: the pictures, and the table behind them."""

import numpy as np
import pandas as pd
import simplejpeg

from raygleason.features.bag import Bag
from raygleason.models.prediction import SlidePrediction
from raygleason.reporting.pictures import Canvas, cluster_colours, evidence_colours, extreme_rows, jpeg, patch_sheet
from raygleason.slides.patch_file import PatchFile
from raygleason.storage.layout import SlidePictures


def explain(
    slide_id: str, bag: Bag, prediction: SlidePrediction, source: SlidePictures | None, target: SlidePictures
) -> pd.DataFrame:
    """`source` holds the pictures saved with the slide's embeddings. Features without coordinates get no picture."""
    evidence, clusters = prediction.evidence, prediction.clusters
    table = pd.DataFrame({"slide_id": slide_id, "x": np.nan, "y": np.nan, "evidence": evidence.astype(np.float32)})
    table["cluster"] = -1 if clusters is None else clusters
    table["degree"] = prediction.degrees
    if bag.xy is None:
        return table
    size = bag.size or _grid_step(bag.xy)
    if source and source.patches.exists() and source.overview.exists():
        patches = PatchFile(source.patches)
        canvas = Canvas(simplejpeg.decode_jpeg(source.overview.read()), patches.overview_scale)
        rows = patches.rows_at(bag.xy)
        rows, stored = rows[rows >= 0], evidence[rows >= 0]
        if len(rows):
            shown = extreme_rows(stored)
            sheet = patch_sheet([list(map(patches.patch, rows[each])) for each in shown], [stored[s] for s in shown])
            target.close_ups.write(jpeg(sheet))
    else:
        canvas = Canvas.blank(bag.xy, size)
    target.evidence.write(jpeg(canvas.painted(bag.xy, size, evidence_colours(evidence))))
    if clusters is not None:
        target.clusters.write(jpeg(canvas.painted(bag.xy, size, cluster_colours(clusters))))
    return table.assign(x=bag.xy[:, 0], y=bag.xy[:, 1], size=size, unit=bag.unit)


def _grid_step(xy: np.ndarray) -> float:
    """CLAM's feature files do not give the patch size, but its patches lie on a grid."""
    steps = np.concatenate([np.diff(np.unique(xy[:, axis])) for axis in (0, 1)])
    return float(np.median(steps)) if len(steps) else 256.0
