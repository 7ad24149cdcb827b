"""Parquet shards whose cells are large arrays."""

import io
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from popout.ops.arrays import Array
from popout.storage.tables import array_column


def encode_array_rows(columns: Sequence[str], rows: Iterable[Sequence[Array]]) -> bytes:
    """Encode rows of arrays, for `column_array` to read.

    Each row is compressed as it comes, so a shard of features is never whole in memory. Zstandard
    halves int8 features, which Snappy hardly shrinks.
    """
    file, schema = io.BytesIO(), pa.schema(dict.fromkeys(columns, pa.binary()))
    options = {"compression": "zstd", "use_dictionary": False, "write_statistics": False}
    with pq.ParquetWriter(file, schema, **options) as writer:
        for row in rows:
            writer.write_table(pa.table([array_column([array]) for array in row], schema=schema))
    return file.getvalue()
