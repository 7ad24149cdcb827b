"""Rows sorted into groups on local disk, so that a job holds one group in memory at a time."""

import contextlib
import tempfile
from collections import defaultdict
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from popout.errors import temporary_space

_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class Spill:
    def __init__(self, schema: pa.Schema) -> None:
        self._schema = schema
        # A file with no name: not even a killed run leaves it behind.
        with temporary_space():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed by __exit__.
        self._extents: dict[int, list[tuple[int, int]]] = defaultdict(list)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):  # It tries again to write what there was no room for.
            self._file.close()

    def add(self, table: pa.Table, group: int) -> None:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self._schema, options=_OPTIONS) as writer:
            writer.write_table(table)
        with temporary_space():
            self._extents[group].append((self._file.seek(0, 2), self._file.write(sink.getvalue())))
            self._file.flush()

    def scatter(self, table: pa.Table, groups: NDArray[np.int64]) -> None:
        """Add each row to its own group."""
        order = np.argsort(groups, kind="stable")
        table = table.take(order)
        for group, start, count in zip(
            *np.unique(groups[order], return_index=True, return_counts=True), strict=True
        ):
            self.add(table.slice(start, count), int(group))

    def groups(self) -> list[int]:
        return sorted(self._extents)

    def read(self, group: int) -> pa.Table:
        """Read a group's rows, in the order in which they were added."""
        parts = [self._schema.empty_table()]
        for start, length in self._extents.get(group, []):
            self._file.seek(start)
            parts.append(pa.ipc.open_stream(self._file.read(length)).read_all())
        return pa.concat_tables(parts).combine_chunks()
