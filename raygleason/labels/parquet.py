"""The rows of a Parquet file."""

import pyarrow as pa
import pyarrow.parquet as pq

from raygleason.labels.cells import Grid, as_text, check_size
from raygleason.messages.errors import InputError


def read_parquet(content: bytes) -> Grid:
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        names = [field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)]
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        rows = sum(group.num_rows for group in groups)
        check_size(rows, rows * len(names), sum(group.total_byte_size for group in groups))
        # As dictionaries, a long text that many rows repeat is held once.
        table = pq.ParquetFile(pa.BufferReader(content), read_dictionary=names).read(names, use_threads=False)
        columns = [[cell for chunk in column.chunks for cell in _cells(chunk)] for column in table.columns]
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"the Parquet file is damaged ({error}). Write or copy it again.") from error
    return [[as_text(name) for name in table.column_names], *map(list, zip(*columns, strict=True))]


def _cells(chunk: pa.Array) -> list[str]:
    if not pa.types.is_dictionary(chunk.type):
        return [as_text(value) for value in chunk.to_pylist()]
    texts = _cells(chunk.dictionary)
    return ["" if index is None else texts[index] for index in chunk.indices.to_pylist()]
