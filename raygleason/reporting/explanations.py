"""Why a slide got its grade: the pictures, and the table behind them."""

import numpy as np
import pandas as pd
import simplejpeg

from raygleason.features.bag import Bag
from raygleason.models.prediction import SlidePrediction
from raygleason.reporting import pictures
from raygleason.reporting.pictures import Canvas, jpeg
from raygleason.slides.patch_file import PatchFile
from raygleason.storage.layout import SlidePictures


def explain(
    slide_id: str, bag: Bag, prediction: SlidePrediction, source: SlidePictures | None, target: SlidePictures
) -> pd.DataFrame:
    """`source` holds the pictures saved with the slide's embeddings. Features without coordinates get no picture."""
    columns = {
        name: each.astype(np.float32 if each.dtype == float else each.dtype)
        for name, each in prediction.patches.items()
    }
    table = pd.DataFrame({"slide_id": slide_id, "x": np.nan, "y": np.nan, **columns})
    if bag.xy is None:
        return table
    side, is_map = bag.side, "p_tumour" in columns
    colours = pictures.pattern_colours(columns) if is_map else pictures.evidence_colours(columns["evidence"])
    canvas = Canvas.blank(bag.xy, side)
    if source and source.patches.exists() and source.overview.exists():
        patches = PatchFile(source.patches)
        canvas = Canvas(simplejpeg.decode_jpeg(source.overview.read()), patches.overview_scale)
        rows = patches.rows_at(bag.xy)
        if len(stored := np.flatnonzero(rows >= 0)):
            of_stored = {name: each[stored] for name, each in columns.items()}
            best = pictures.pattern_rows(of_stored) if is_map else pictures.extreme_rows(of_stored["evidence"])
            shown = [stored[each] for each in best]
            sheet = pictures.patch_sheet(
                [list(map(patches.patch, rows[s])) for s in shown], [colours[s] for s in shown]
            )
            (target.pattern_close_ups if is_map else target.close_ups).write(jpeg(sheet))
    (target.patterns if is_map else target.evidence).write(jpeg(canvas.painted(bag.xy, side, colours)))
    if not is_map and columns["cluster"].min() >= 0:
        target.clusters.write(jpeg(canvas.painted(bag.xy, side, pictures.cluster_colours(columns["cluster"]))))
    return table.assign(x=bag.xy[:, 0], y=bag.xy[:, 1], size=side, unit=bag.unit)
