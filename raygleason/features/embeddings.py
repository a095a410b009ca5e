"""Our own embeddings: one Parquet file for each slide, with what is known of the slide in its footer."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raygleason.features.bag import Bag, Views
from raygleason.slides.batches import PatchBatch
from raygleason.storage.location import Location

FOOTER_KEY = b"raygleason"


def write_embeddings(location: Location, metadata: dict[str, Any], xy: np.ndarray, slide: PatchBatch) -> None:
    count, width = slide.embeddings.shape
    columns = {
        "slide_id": pa.repeat(metadata["slide_id"], count),
        "x": xy[:, 0],
        "y": xy[:, 1],
        "size": np.full(count, metadata["size"]),
        "blue_ratio": slide.blue_ratios,
        "embedding": pa.FixedSizeListArray.from_arrays(slide.embeddings.ravel(), width),
    }
    if len(slide.tissue_shares):
        columns["tissue"] = slide.tissue_shares
    if slide.changes:
        ends = np.cumsum([0, *map(bool, slide.changes)]) * width
        columns["view"] = pa.array(slide.changes)
        columns["view_embedding"] = pa.ListArray.from_arrays(ends, slide.view_embeddings.ravel())
    sink = pa.BufferOutputStream()
    table = pa.table(columns, metadata={FOOTER_KEY: json.dumps(metadata)})
    pq.write_table(table, sink, compression="zstd", use_dictionary=["slide_id", "view"], write_statistics=False)
    location.write(memoryview(sink.getvalue()))


def read_metadata(location: Location) -> dict[str, Any] | None:
    """None for a file that is damaged or not ours."""
    try:
        with location.open() as file:
            return json.loads(pq.read_metadata(file).metadata[FOOTER_KEY])
    except (pa.ArrowInvalid, KeyError, TypeError):
        return None


def read_embeddings(content: bytes) -> Bag:
    table = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
    metadata = json.loads(table.schema.metadata[FOOTER_KEY])
    features = table["embedding"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    xy = np.column_stack([table["x"].to_numpy(), table["y"].to_numpy()])
    return Bag(
        features,
        xy,
        metadata["size"],
        encoder=metadata["encoder"],
        slide_fingerprint=metadata["fingerprint"],
        mpp=metadata["mpp"],
        tissue=table["tissue"].to_numpy() if "tissue" in table.column_names else None,
        views=_views(table, features) if "view" in table.column_names else None,
        appearance=metadata.get("appearance"),
    )


def _views(table: pa.Table, features: np.ndarray) -> Views:
    changes = table["view"].to_numpy().astype(str)
    changed = table["view_embedding"].combine_chunks().flatten().to_numpy().reshape(-1, features.shape[1])
    return Views(changes[changes != ""], changed - features[changes != ""])
