"""A slide's patches as JPEGs in one Arrow file, for close-ups and for fine-tuning."""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import simplejpeg

from raygleason.storage.location import Location

# Close-ups are drawn from what is stored, which for one slide is 256 patches or, of small ones, as many pixels.
STORED_PIXELS = 256 * 256**2


def stored_patches(count: int, of_slide: int, size: int) -> np.ndarray:
    """Which of a batch's `count` patches are stored: all, or on a large slide an even sample."""
    return np.arange(count) % math.ceil(of_slide / max(64, STORED_PIXELS // size**2)) == 0


def compress(patch: np.ndarray, for_finetuning: bool) -> bytes:
    quality, subsampling = (95, "444") if for_finetuning else (75, "420")
    return simplejpeg.encode_jpeg(patch, quality, colorsubsampling=subsampling)


def write_patch_file(location: Location, jpegs: Sequence[bytes], xy: np.ndarray, overview_scale: float) -> None:
    """A patch whose JPEG is empty is left out."""
    columns = {"x": xy[:, 0], "y": xy[:, 1], "jpeg": pa.array(jpegs, pa.large_binary())}
    table = pa.table(columns, metadata={"overview_scale": str(overview_scale)}).filter(list(map(bool, jpegs)))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    location.write(memoryview(sink.getvalue()))


def count_patches(location: Location) -> int:
    """Without fetching any pixels."""
    with location.open() as source:
        return len(pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(included_fields=[0])).read_all())


class PatchFile:
    """A local file is mapped, not loaded."""

    def __init__(self, location: Location) -> None:
        with pa.memory_map(location.path) if location.is_local else location.open() as source:
            self._table = pa.ipc.open_file(source).read_all()
        self.overview_scale = float(self._table.schema.metadata[b"overview_scale"])

    def __len__(self) -> int:
        return len(self._table)

    def patch(self, row: int, least_side: int = 0) -> np.ndarray:
        """With a `least_side` it may come shrunk, which is quicker."""
        return simplejpeg.decode_jpeg(self._table["jpeg"][row].as_py(), min_width=least_side, min_height=least_side)

    def rows_at(self, xy: np.ndarray) -> np.ndarray:
        """The row of the patch at each corner, or -1 if it is not stored."""
        corners = zip(self._table["x"].to_pylist(), self._table["y"].to_pylist(), strict=True)
        rows = {corner: row for row, corner in enumerate(corners)}
        return np.array([rows.get((x, y), -1) for x, y in xy.tolist()])
