"""A slide's patches in other tools' formats."""

import io
import json

import h5py
import numpy as np
import pandas as pd

from raygleason.config.schema import Tiling
from raygleason.features.bag import Bag
from raygleason.reporting.pictures import evidence_colours
from raygleason.slides.scale import MPP_AT_POWER_1


def qupath_geojson(patches: pd.DataFrame) -> bytes:
    colours = evidence_colours(patches["evidence"].to_numpy()).tolist()
    rows = patches[["x", "y", "size", "evidence", "cluster"]].to_numpy(float).tolist()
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
                "measurements": {"evidence": evidence} | ({"cluster": cluster} if cluster >= 0 else {}),
            },
        }
        for (x, y, size, evidence, cluster), colour in zip(rows, colours, strict=True)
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
