"""Our own embeddings: one Parquet file for each slide, with what is known of the slide in its footer."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raygleason.features.bag import Bag
from raygleason.storage.location import Location

FOOTER_KEY = b"raygleason"


def write_embeddings(
    location: Location, metadata: dict[str, Any], xy: np.ndarray, blue_ratios: np.ndarray, embeddings: np.ndarray
) -> None:
    count, width = embeddings.shape
    columns = {
        "slide_id": pa.repeat(metadata["slide_id"], count),
        "x": xy[:, 0],
        "y": xy[:, 1],
        "size": np.full(count, metadata["size"]),
        "blue_ratio": blue_ratios,
        "embedding": pa.FixedSizeListArray.from_arrays(embeddings.ravel(), width),
    }
    sink = pa.BufferOutputStream()
    table = pa.table(columns, metadata={FOOTER_KEY: json.dumps(metadata)})
    pq.write_table(table, sink, compression="zstd", use_dictionary=["slide_id"], write_statistics=False)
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
    )
