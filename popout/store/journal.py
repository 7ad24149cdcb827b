"""The rows of a run: workers add files to a journal, and `results/` is derived from it.

Each path has one current row, the newest. Rows lie in buckets by a hash of the path, so that no
step needs more than one bucket in memory. A bucket is a file in `results/`, and one in the
ledger. That has the private columns, and remembers whose the files are if the results are lost.
"""

import itertools
import math
import re
import uuid
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from popout.errors import PopoutError
from popout.storage.location import REQUESTS, Location, prefetch
from popout.storage.tables import DamagedFileError, read_table, write_table
from popout.store import format1
from popout.store.schema import (
    FAILED,
    LEDGER,
    OK,
    PRIVATE,
    RELEASED,
    RESULTS,
    ROWS,
    SKIPPED,
    conform,
    with_columns,
)
from popout.store.spill import Spill

BUCKET_ROWS = 2**16
_BUCKET_BYTES = 64 * 2**20
_BUCKET_FILE = re.compile(r"part-(\d+)-of-(\d+)\.parquet")


def bucket_of(paths: pa.ChunkedArray, count: int) -> NDArray[np.int64]:
    """Hash each path to its bucket. A repeat, `name~2`, falls in the bucket of `name`."""
    stems = pc.replace_substring_regex(paths, r"(~\d+)+$", "").cast(pa.binary()).to_pylist()
    return np.fromiter(map(zlib.crc32, stems), np.int64, len(stems)) % count


@dataclass(frozen=True)
class _Layout:
    """How many buckets there should be, and the files that are not yet part of them."""

    count: int
    entries: list[str]
    """The journal's files, below the state folder."""
    outgrown: list[tuple[int, int]]
    """The index and count of each bucket from when there were fewer."""


@dataclass(frozen=True)
class Journal:
    results: Location
    state: Location

    @property
    def scratch(self) -> Location:
        return self.state / "scratch"

    def append(self, writer: str, rows: pa.Table) -> None:
        """Store rows under the name of their writer."""
        write_table(self.state / f"journal/{writer}/{uuid.uuid4().hex}.parquet", rows, self.scratch)

    def written_by(self, writer: str) -> pa.Table:
        """Read the rows that this writer has appended since the last `compact`."""
        folder = self.state / f"journal/{writer}"
        return newest(*(self._read(folder / file.path) for file in folder.files()))

    def is_empty(self) -> bool:
        folders = self.results, *(self.state / name for name in ("ledger", "journal", SKIPPED))
        return not any(prefetch(lambda folder: next(folder.files(), None), folders))

    def rows(self) -> Iterator[pa.Table]:
        """Yield every current row, a bucket at a time. A run may be under way."""
        layout = self._survey(0)
        with self._spill(layout) as spill:
            for index in range(layout.count):
                yield newest(spill.read(index), self.bucket(index, layout.count))

    def compact(self, expected_rows: int = 0, rewrite: bool = False) -> int:
        """Fold the journal into the buckets, and return their number. It is safe to cut off.

        With `rewrite`, even a bucket without new rows gets today's columns.
        """
        layout = self._survey(expected_rows)
        with self._spill(layout) as spill:
            for index in range(layout.count) if rewrite else spill.groups():
                rows = newest(spill.read(index), self.bucket(index, layout.count))
                self.replace(index, layout.count, rows)
        for index, count in layout.outgrown:
            for file in self._files(index, count):
                file.remove()
        self.state.remove_files(layout.entries)
        return layout.count

    def bucket(self, index: int, count: int) -> pa.Table:
        """Read a bucket's rows, apart from any that are still in the journal."""
        rows, ledger = map(self._read, self._files(index, count))
        if not len(ledger):
            return rows
        places = pc.index_in(rows["path"], ledger["path"])
        noted = ledger.select(["run", *PRIVATE]).take(
            pc.if_else(pc.equal(ledger["run"].take(places), rows["run"]), places, None)
        )
        private = {
            name: pc.coalesce(noted[name], rows[name]) if noted["run"].null_count else noted[name]
            for name in PRIVATE
        }
        alone = np.ones(len(ledger), bool)
        alone[places.drop_null().to_numpy()] = False
        hidden = ledger.filter(alone)
        status = pc.if_else(pc.equal(hidden["status"], SKIPPED), SKIPPED, RELEASED)
        parts = with_columns(rows, **private), with_columns(hidden, status=status)
        return pa.concat_tables(parts)

    def replace(self, index: int, count: int, rows: pa.Table) -> None:
        """Store a bucket: first its ledger, and then its results."""
        results, ledger = self._files(index, count)
        shown = rows.filter(pc.is_in(rows["status"], pa.array([OK, FAILED])))
        for file, part in ((ledger, conform(rows, LEDGER)), (results, conform(shown, RESULTS))):
            if len(part):
                write_table(file, part, self.scratch)
            else:
                file.remove()

    def _files(self, index: int, count: int) -> tuple[Location, Location]:
        name = f"part-{index:05}-of-{count:05}.parquet"
        return self.results / name, self.state / f"ledger/{name}"

    def _survey(self, expected_rows: int) -> _Layout:
        """Choose the number of buckets, which only grows, by doubling."""
        entries = {
            f"{folder}/{file.path}": file.size or 0
            for folder in ("journal", SKIPPED)  # Format 1 had a folder for skipped files.
            for file in (self.state / folder).files()
            if file.path.endswith(".parquet")
        }
        buckets = {
            (int(match[1]), int(match[2])): file.size or 0
            for folder in (self.state / "ledger", self.results)
            for file in folder.files()
            if (match := _BUCKET_FILE.fullmatch(file.path))
        }
        size = sum(entries.values()) + sum(buckets.values())
        needed = max(1, expected_rows / BUCKET_ROWS, size / _BUCKET_BYTES, *(n for _, n in buckets))
        count = 2 ** math.ceil(math.log2(needed))
        return _Layout(count, list(entries), [pair for pair in buckets if pair[1] != count])

    def _spill(self, layout: _Layout) -> Spill:
        """Sort the rows of the journal and of outgrown buckets into today's buckets."""
        spill, held, size = Spill(ROWS), [], 0
        tables = itertools.chain(
            prefetch(self._read, (self.state / name for name in layout.entries), REQUESTS),
            itertools.starmap(self.bucket, layout.outgrown),
        )
        total = len(layout.entries) + len(layout.outgrown)
        for number, table in enumerate(tables, 1):
            held.append(table)
            size += table.get_total_buffer_size()
            if size > _BUCKET_BYTES or len(held) == 1000 or number == total:
                rows, held, size = pa.concat_tables(held), [], 0
                spill.scatter(rows, bucket_of(rows["path"], layout.count))
        return spill

    def _read(self, file: Location) -> pa.Table:
        """Read rows of any format. What a damaged working file held is computed again."""
        try:
            table = read_table(file)
        except (FileNotFoundError, DamagedFileError) as error:
            if isinstance(error, DamagedFileError) and file.parent == self.results:
                raise
            return ROWS.empty_table()
        if not {"path", "status", "run"} <= set(table.column_names) <= set(ROWS.names):
            raise PopoutError(
                f"{file} has other columns than this popout writes. "
                "Move it away, or upgrade popout if a newer one wrote it."
            )
        rows = conform(table, ROWS)
        return rows if "files" in table.column_names else format1.upgrade_rows(rows)


def newest(*tables: pa.Table) -> pa.Table:
    """Keep each path's newest row. Runs are numbered, so clocks play no part.

    Within a run the earlier table wins, unless all that it has left is a released row.
    """
    rows = pa.concat_tables([ROWS.empty_table(), *tables]).combine_chunks()
    keys = {
        "path": rows["path"],
        "age": pc.negate(pc.coalesce(rows["checked"], rows["run"])),
        "released": pc.equal(rows["status"], RELEASED),
    }
    order = pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys])
    paths = rows["path"].take(order).combine_chunks()
    return rows.take(order.take(pc.index_in(paths.unique(), paths)))
