"""A slide's patches in other tools' formats."""

import io
import json
from collections.abc import Sequence

import h5py
import numpy as np
import pandas as pd

from raygleason.config.schema import Tiling
from raygleason.features.bag import Bag
from raygleason.reporting.pictures import evidence_colours, pattern_colours
from raygleason.slides.scale import MPP_AT_POWER_1


def qupath_geojson(patches: pd.DataFrame, origin: Sequence[int] = (0, 0)) -> bytes:
    """QuPath crops a slide to its scanned area, and counts from that area's `origin`."""
    colours = (
        pattern_colours(dict(patches)) if "p_tumour" in patches else evidence_colours(patches["evidence"].to_numpy())
    )
    squares = (patches[["x", "y", "size"]].to_numpy(float) - [*origin, 0]).tolist()
    measured = patches.filter(regex="^(evidence|cluster|p_.*)$").astype(float).dropna(axis=1)
    measured = measured.drop(columns="cluster") if (measured["cluster"] < 0).any() else measured
    features = [
        {
            "type": "Feature",
            "geometry": {
                "type": "Polygon",
                "coordinates": [[[x, y], [x + size, y], [x + size, y + size], [x, y + size], [x, y]]],
            },
            "properties": {
                "objectType": "tile",
                "color": colour,
                "measurements": measurements,
            },
        }
        for (x, y, size), colour, measurements in zip(
            squares, colours.tolist(), measured.to_dict("records"), strict=True
        )
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}).encode()


def trident_hdf5(slide_id: str, bag: Bag, mpp: float, tiling: Tiling) -> bytes:
    assert bag.size
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file["features"], file["coords"] = bag.features, bag.xy
        file["features"].attrs.update(name=slide_id, encoder=bag.encoder)
        file["coords"].attrs.update(
            name=slide_id,
            patch_size=tiling.size,
            patch_size_level0=int(bag.size),
            level0_magnification=MPP_AT_POWER_1 / mpp,
            target_magnification=MPP_AT_POWER_1 / tiling.mpp,
            overlap=0,
        )
        _mark_origin(file, bag)
    return content.getvalue()


def stamp_hdf5(slide_id: str, bag: Bag, mpp: float, tiling: Tiling) -> bytes:
    assert bag.size and bag.xy is not None
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file["feats"], file["coords"] = bag.features, (bag.xy * mpp).astype(np.float32)
        file.attrs.update(extractor=bag.encoder, feat_type="tile")
        _mark_origin(file, bag)
        file.attrs.update(unit="um", tile_size_um=bag.size * mpp, tile_size_px=tiling.size)
    return content.getvalue()


def _mark_origin(file: h5py.File, bag: Bag) -> None:
    """So that our rules against leaks still hold when these files come back."""
    file.attrs.update(slide_fingerprint=bag.slide_fingerprint, tuned_its_encoder=bag.tuned_its_encoder)
