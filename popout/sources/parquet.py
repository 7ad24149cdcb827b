"""Parquet files with image bytes."""

import bisect
import itertools
import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from popout.sources.base import Container, Member
from popout.sources.columns import BYTES_NAMES, find_key


class Parquet(Container):
    """Reads a binary column, as img2dataset writes it, or Hugging Face's `bytes` and `path`."""

    suffixes = (".parquet",)
    _cursor: tuple[int, Iterator[bytes | None]] | None = None

    @cached_property
    def image_column(self) -> str | None:
        binary = [field.name for field in self._table.schema_arrow if _holds_bytes(field.type)]
        return self.columns.image_among(binary, BYTES_NAMES, self.name)

    def members(self) -> Iterator[Member]:
        if self.image_column is None:
            return
        names = self._table.schema_arrow.names
        keys = [find_key(name, names, self.name) for name in (self.columns.key, self.columns.name)]
        batches = self._table.iter_batches(32, columns=list({self.image_column, *keys} - {None}))
        for number, row in enumerate(row for batch in batches for row in batch.to_pylist()):
            cell = row[self.image_column]
            cell = cell if isinstance(cell, dict) else {"bytes": cell}
            key, name = (None if row.get(column) is None else str(row[column]) for column in keys)
            data, name = cell["bytes"] or b"", cell.get("path") or name or str(number)
            yield Member(name, len(data), zlib.crc32(data), number, key, True)

    def read(self, offset: int, size: int) -> bytes:
        group = bisect.bisect_right(self._group_starts, offset) - 1
        if self._cursor is None or not self._group_starts[group] < self._cursor[0] <= offset:
            self._cursor = self._group_starts[group], self._cells(group)
        (position, cells), self._cursor = self._cursor, None
        data = next(itertools.islice(cells, offset - position, None), None)
        self._cursor = offset + 1, cells
        return data or b""

    def _cells(self, group: int) -> Iterator[bytes | None]:
        for batch in self._table.iter_batches(16, [group], [self.image_column], use_threads=False):
            column = batch.column(0)
            yield from (
                pc.struct_field(column, "bytes") if pa.types.is_struct(column.type) else column
            ).to_pylist()

    @cached_property
    def _table(self) -> pq.ParquetFile:
        return pq.ParquetFile(self.file, buffer_size=2**20, pre_buffer=False)

    @cached_property
    def _group_starts(self) -> list[int]:
        groups = map(self._table.metadata.row_group, range(self._table.num_row_groups))
        return list(itertools.accumulate((group.num_rows for group in groups), initial=0))


def _holds_bytes(kind: Any) -> bool:
    if pa.types.is_struct(kind):
        return any(field.name == "bytes" and _holds_bytes(field.type) for field in kind)
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())
