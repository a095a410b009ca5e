"""The batches of bounded size in which a slide's patches travel between stages, and their Arrow form."""

import copy
import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa

from raygleason.config.schema import Config
from raygleason.messages.errors import SlideError
from raygleason.slides.tiling import Grid

BATCH_PIXELS = 256 * 256**2  # 48 MiB as RGB
FILE_BYTES_PER_BATCH = 20e6


def _tensor(values: pa.DataType) -> pa.DataType:
    return pa.struct({"shape": pa.list_(pa.int64()), "values": pa.large_list(values)})


def _empty() -> np.ndarray:
    return np.empty(0)


GRID = pa.struct({"level": pa.int32(), "side": pa.int32(), "downsample": pa.float64(), "size": pa.int32()})


@dataclass(frozen=True)
class PatchBatch:
    """Batch `index` of the `count` that a slide has. One with an `error` says that its slide failed."""

    slide_id: Annotated[str, pa.string()]
    index: Annotated[int, pa.int32()] = 0
    count: Annotated[int, pa.int32()] = 1
    status: Annotated[str, pa.string()] = "ok"
    error: Annotated[str, pa.string()] = ""
    # The tiler fills these. The counts are of the whole slide.
    format: Annotated[str, pa.string()] = ""
    mpp: Annotated[float, pa.float64()] = 0
    bounds_x: Annotated[int, pa.int64()] = 0
    bounds_y: Annotated[int, pa.int64()] = 0
    note: Annotated[str, pa.string()] = ""
    grid: Annotated[Grid, GRID] = field(default_factory=lambda: Grid(0, 0, 1, 0))
    overview_scale: Annotated[float, pa.float64()] = 0
    tissue_patches: Annotated[int, pa.int64()] = 0
    selected_patches: Annotated[int, pa.int64()] = 0
    # Each patch's (column, row) on the grid
    positions: Annotated[np.ndarray, _tensor(pa.int64())] = field(default_factory=_empty)
    # With `robustness.fill_glass`, each patch's tissue mask
    masks: Annotated[np.ndarray, _tensor(pa.uint8())] = field(default_factory=_empty)
    damaged_tiles: Annotated[np.ndarray, _tensor(pa.int64())] = field(default_factory=_empty)
    # The reader fills these, and empties `masks`. A patch that is not stored has an empty JPEG.
    pixels: Annotated[np.ndarray, _tensor(pa.uint8())] = field(default_factory=_empty)
    blue_ratios: Annotated[np.ndarray, _tensor(pa.float64())] = field(default_factory=_empty)
    jpegs: Annotated[tuple[bytes, ...], pa.list_(pa.large_binary())] = ()
    tissue_shares: Annotated[np.ndarray, _tensor(pa.float32())] = field(default_factory=_empty)
    appearances: Annotated[np.ndarray, _tensor(pa.float64())] = field(default_factory=_empty)
    # The change that each patch's view has, or "". The views' pixels follow the patches' in `pixels`.
    changes: Annotated[tuple[str, ...], pa.list_(pa.string())] = ()
    # The encoder fills these, and empties `pixels`.
    embeddings: Annotated[np.ndarray, _tensor(pa.float32())] = field(default_factory=_empty)
    view_embeddings: Annotated[np.ndarray, _tensor(pa.float32())] = field(default_factory=_empty)
    worker: Annotated[str, pa.string()] = ""

    def to_arrow(self) -> pa.Table:
        """One row, since Ray Data may split a block but never a row. Pixels are not copied."""
        types = {name: annotation.__metadata__[0] for name, annotation in PatchBatch.__annotations__.items()}
        return pa.table({name: _to_scalar(getattr(self, name), each) for name, each in types.items()})

    @classmethod
    def from_arrow(cls, row: pa.Table) -> Self:
        return cls(**{name: _from_scalar(row[name][0]) for name in row.column_names})

    @property
    def is_read(self) -> bool:
        return self.pixels.ndim > 1

    def failed(self, error: SlideError) -> "PatchBatch":
        return PatchBatch(self.slide_id, status=error.status, error=str(error))

    def with_damage(self, tiles: set[tuple[int, ...]]) -> Self:
        known = set(map(tuple, self.damaged_tiles.tolist()))
        return replace(self, damaged_tiles=np.array(sorted(known | tiles), np.int64))

    def without(self, name: str) -> Self:
        emptied: dict[str, Any] = {name: _empty()}
        return replace(self, **emptied)


def split_positions(positions: np.ndarray, size: int) -> list[np.ndarray]:
    """Batches of positions that lie together, so that few of the file's tiles are decoded twice. Each is in rows."""
    per_batch = _patches_per_batch(size)
    order = np.lexsort((positions[:, 0], positions[:, 1] // math.isqrt(per_batch)))
    batches = np.split(positions[order], range(per_batch, len(positions), per_batch))
    return [batch[row_order(batch)] for batch in batches]


def likely_batches(file_bytes: int, config: Config) -> int:
    """A guess from the file's size, good enough to decide how many actors to start with."""
    most = (config.selection.max_patches or math.inf) / _patches_per_batch(config.tiling.size)
    return math.ceil(min(most, 1 + file_bytes // FILE_BYTES_PER_BATCH))


def _patches_per_batch(size: int) -> int:
    return BATCH_PIXELS // max(size, 128) ** 2


def row_order(positions: np.ndarray) -> np.ndarray:
    return np.lexsort(positions.T)


def whole_slides(batches: Iterable[PatchBatch]) -> Iterator[PatchBatch]:
    """Each slide once, as a single batch, when its last batch has come or one has failed. Batches come in any order."""
    waiting: dict[str, dict[int, PatchBatch]] = {}
    finished: set[str] = set()
    for batch in (batch for batch in batches if batch.slide_id not in finished):
        parts = waiting.setdefault(batch.slide_id, {})
        # A view would keep its block in Ray's object store until the slide is whole.
        parts[batch.index] = copy.deepcopy(batch)
        if batch.error or len(parts) == batch.count:
            finished.add(batch.slide_id)
            del waiting[batch.slide_id]
            yield batch if batch.error else _joined(list(parts.values()))


def _joined(parts: list[PatchBatch]) -> PatchBatch:
    damaged = np.unique(np.concatenate([part.damaged_tiles.reshape(-1, 3) for part in parts]), axis=0)
    parts = [part for part in parts if len(part.positions)] or parts
    order = row_order(np.concatenate([part.positions for part in parts]))
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])[order]
        for name in ("positions", "blue_ratios", "tissue_shares", "appearances", "embeddings")
        if len(getattr(parts[0], name))
    }
    for name in ("jpegs", "changes"):
        if values := [each for part in parts for each in getattr(part, name)]:
            columns[name] = tuple(values[row] for row in order)
    if viewed := [row for row, change in zip(order, columns.get("changes", ()), strict=False) if change]:
        columns["view_embeddings"] = np.concatenate([part.view_embeddings for part in parts])[
            np.argsort(np.argsort(viewed))
        ]
    return replace(parts[0], index=0, count=1, damaged_tiles=damaged, **columns)


def _to_scalar(value: Any, arrow_type: pa.DataType) -> pa.Array:
    if not isinstance(value, np.ndarray):
        return pa.array([asdict(value) if isinstance(value, Grid) else value], arrow_type)
    values = pa.LargeListArray.from_arrays(
        [0, value.size], pa.array(value.ravel(), arrow_type["values"].type.value_type)
    )
    return pa.StructArray.from_arrays(
        [pa.array([value.shape], arrow_type["shape"].type), values], fields=list(arrow_type)
    )


def _from_scalar(scalar: pa.Scalar) -> Any:
    if scalar.type == GRID:
        return Grid(**scalar.as_py())
    if pa.types.is_struct(scalar.type):
        return scalar["values"].values.to_numpy().reshape(scalar["shape"].as_py())
    return tuple(scalar.as_py()) if pa.types.is_list(scalar.type) else scalar.as_py()
