"""A slide's patches in other tools' formats."""

import io
import json
from collections.abc import Sequence
from typing import Any

import h5py
import numpy as np
import pandas as pd

from raygleason.cohort.scores import PATTERNS
from raygleason.config.schema import Tiling
from raygleason.features.bag import Bag
from raygleason.reporting.pictures import PATTERN_COLOURS, map_colours
from raygleason.reporting.regions import find_regions
from raygleason.slides.scale import MPP_AT_POWER_1


def qupath_geojson(patches: pd.DataFrame, origin: Sequence[int] = (0, 0)) -> bytes:
    """QuPath crops a slide to its scanned area, and counts from that area's `origin`."""
    colours = map_colours(dict(patches))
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
    features += _annotations(patches, origin) if "p_tumour" in patches else []
    return json.dumps({"type": "FeatureCollection", "features": features}).encode()


def _annotations(patches: pd.DataFrame, origin: Sequence[int]) -> list[dict[str, Any]]:
    """The tumour's regions, with a class for each pattern, named and ordered as the viewer steps through them."""
    colours = dict(zip(PATTERNS, PATTERN_COLOURS.tolist(), strict=True))
    return [
        {
            "type": "Feature",
            "geometry": region.geometry,
            "properties": {
                "objectType": "annotation",
                "name": f"Region {number}",
                "classification": {"name": f"Pattern {region.pattern}", "color": colours[region.pattern or 0]},
                "measurements": {"patches": region.patches, "mean probability": region.probability},
            },
        }
        for number, region in enumerate(
            find_regions(patches.assign(x=patches["x"] - origin[0], y=patches["y"] - origin[1])), 1
        )
    ]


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
    """So that our rules against leaks still hold when these files come back, and they get the same grades."""
    if bag.tissue is not None:
        file["tissue_share"] = bag.tissue
    file.attrs.update(slide_fingerprint=bag.slide_fingerprint, tuned_its_encoder=bag.tuned_its_encoder)
