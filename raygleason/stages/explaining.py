"""Why a slide got its grade: the pictures, and the table behind them."""

import numpy as np
import pandas as pd
import simplejpeg

from raygleason.features.bag import Bag
from raygleason.models.assessment import Assessment
from raygleason.reporting.pictures import Canvas, cluster_colours, evidence_colours, jpeg, patch_sheet, telling_rows
from raygleason.slides.patch_file import PatchFile
from raygleason.storage import Location


def explain(slide_id: str, bag: Bag, assessed: Assessment, source: Location | None, target: Location) -> pd.DataFrame:
    """`source` holds the pictures saved with the slide's embeddings. Features without coordinates get no picture."""
    evidence, clusters = assessed.evidence, assessed.clusters
    table = pd.DataFrame({"slide_id": slide_id, "x": np.nan, "y": np.nan, "evidence": evidence.astype(np.float32)})
    table["cluster"] = -1 if clusters is None else clusters
    table["degree"] = assessed.degrees
    if bag.xy is None:
        return table
    size = bag.size or _grid_step(bag.xy)
    if source and (source / "patches.arrow").exists() and (source / "overview.jpg").exists():
        patches = PatchFile(source / "patches.arrow")
        canvas = Canvas(simplejpeg.decode_jpeg((source / "overview.jpg").read()), patches.overview_scale)
        rows = telling_rows(evidence)
        sheet = patch_sheet([[patches.patch_at(*bag.xy[i]) for i in row] for row in rows], [evidence[r] for r in rows])
        (target / "telling.jpg").write(jpeg(sheet))
    else:
        canvas = Canvas.blank(bag.xy, size)
    (target / "evidence.jpg").write(jpeg(canvas.painted(bag.xy, size, evidence_colours(evidence))))
    if clusters is not None:
        (target / "clusters.jpg").write(jpeg(canvas.painted(bag.xy, size, cluster_colours(clusters))))
    return table.assign(x=bag.xy[:, 0], y=bag.xy[:, 1], size=size, unit=bag.unit)


def _grid_step(xy: np.ndarray) -> float:
    """CLAM's feature files do not give the patch size, but its patches lie on a grid."""
    steps = np.concatenate([np.diff(np.unique(xy[:, axis])) for axis in (0, 1)])
    return float(np.median(steps)) if len(steps) else 256.0
