"""Why a slide got its grade: the pictures, and the table behind them."""

import numpy as np
import pandas as pd
import simplejpeg

from raygleason.features.bag import Bag
from raygleason.models.prediction import SlidePrediction
from raygleason.reporting import maps
from raygleason.reporting.pictures import Canvas, cluster_colours, jpeg, map_colours
from raygleason.slides.patch_file import PatchFile
from raygleason.storage.layout import SlidePictures

SHARPEN_ABOVE = 1.2


def explain(
    slide_id: str, bag: Bag, prediction: SlidePrediction, source: SlidePictures | None, target: SlidePictures
) -> pd.DataFrame:
    """`source` holds the pictures saved with the slide's embeddings. Features without coordinates get no picture."""
    columns = {
        name: each.astype(np.float32 if each.dtype == float else each.dtype)
        for name, each in prediction.patches.items()
    }
    table = pd.DataFrame({"slide_id": slide_id, "x": np.nan, "y": np.nan, **columns})
    if bag.tissue is not None:
        table["tissue"] = bag.tissue
    if bag.xy is None:
        return table
    xy, side, is_map, colours = bag.xy, bag.side, "p_tumour" in columns, map_colours(columns)
    mpp, marked = bag.mpp if bag.unit == "px" else 1.0, []
    if source and source.patches.exists() and source.overview.exists():
        file = PatchFile(source.patches)
        canvas = maps.tissue_canvas(
            xy, side, Canvas(simplejpeg.decode_jpeg(source.overview.read()), file.overview_scale)
        )
        stored = (rows := file.rows_at(xy)) >= 0
        if stored.all() and canvas.scale > SHARPEN_ABOVE * file.overview_scale:
            canvas = maps.sharpened(canvas, xy, side, file, rows)
        shown = (
            maps.pattern_close_ups(columns, stored) if is_map else maps.evidence_close_ups(columns["evidence"], stored)
        )
        if marked := [each.patch for row in shown for each in row]:
            sheet = maps.draw_close_ups(shown, {n: file.patch(rows[n]) for n in marked}, colours, mpp and mpp * side)
            (target.pattern_close_ups if is_map else target.close_ups).write(jpeg(sheet))
    else:
        canvas = maps.tissue_canvas(xy, side, None)
    (target.patterns if is_map else target.evidence).write(jpeg(maps.draw_map(canvas, xy, side, colours, marked, mpp)))
    if not is_map and columns["cluster"].min() >= 0:
        target.clusters.write(jpeg(maps.draw_map(canvas, xy, side, cluster_colours(columns["cluster"]), (), mpp)))
    return table.assign(x=bag.xy[:, 0], y=bag.xy[:, 1], size=side, unit=bag.unit)
