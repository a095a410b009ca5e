"""A slide's chosen patches as JPEGs in one Arrow file, for pictures and for tuning."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import simplejpeg

from raygleason.storage import Location


def compress(patch: np.ndarray, for_tuning: bool) -> bytes:
    quality, subsampling = (95, "444") if for_tuning else (75, "420")
    return simplejpeg.encode_jpeg(patch, quality, colorsubsampling=subsampling)


def write_patch_file(location: Location, jpegs: Iterable[bytes], xy: np.ndarray, overview_scale: float) -> None:
    columns = {"x": xy[:, 0], "y": xy[:, 1], "jpeg": pa.array(jpegs, pa.large_binary())}
    table = pa.table(columns, metadata={"overview_scale": str(overview_scale)})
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

    def patch(self, row: int) -> np.ndarray:
        return simplejpeg.decode_jpeg(self._table["jpeg"][row].as_py())

    def patch_at(self, x: int, y: int) -> np.ndarray:
        return self.patch(int(np.argmax((self._table["x"].to_numpy() == x) & (self._table["y"].to_numpy() == y))))
