"""The rows of a run: workers add files to a journal, and `results/` is derived from it.

Each path has one current row, the newest. Rows lie in buckets by a hash of the path, so that no
step needs more than one bucket in memory, and a bucket is replaced by a single write.
"""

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

from popout.storage.location import REQUESTS, Location, concurrently
from popout.storage.tables import read_table, write_table
from popout.store.spill import Spill

SKIPPED = "passed"
"""The status of a file that turned out not to be an image. Its row is kept out of `results/`."""

BUCKET_ROWS = 2**17
_BUCKET_BYTES = 64 * 2**20
_BUCKET_FILE = re.compile(r"part-\d+-of-(\d+)\.parquet")


def bucket_of(paths: pa.ChunkedArray, count: int) -> NDArray[np.int64]:
    """A repeat, `name~2`, falls in the bucket of `name`, where it is numbered."""
    stems = pc.replace_substring_regex(paths, r"(~\d+)+$", "").cast(pa.binary()).to_pylist()
    return np.fromiter(map(zlib.crc32, stems), np.int64, len(stems)) % count


@dataclass(frozen=True)
class Journal:
    results: Location
    state: Location
    schema: pa.Schema
    """It has at least `path`, `status` and `run`."""

    @property
    def scratch(self) -> Location:
        return self.state / "scratch"

    @property
    def _entries(self) -> Location:
        return self.state / "journal"

    @property
    def _shelves(self) -> tuple[Location, Location]:
        return self.results, self.state / SKIPPED

    def append(self, writer: str, rows: pa.Table) -> None:
        write_table(self._entries / writer / f"{uuid.uuid4().hex}.parquet", rows, self.scratch)

    def written_by(self, writer: str) -> pa.Table:
        folder = self._entries / writer
        return self._newest([read_table(folder / file.path) for file in folder.files()])

    def rows(self) -> Iterator[pa.Table]:
        """Every current row, a bucket at a time. It changes nothing, so a run may be under way."""
        count, loose = self._survey(0)
        with self._sorted(loose, count) as spill:
            for index in range(count):
                yield self._newest([spill.read(index), self.bucket(index, count)])

    def compact(self, expected_rows: int = 0) -> int:
        """Fold the journal into the buckets, and return their number. Safe to cut off."""
        count, loose = self._survey(expected_rows)
        with self._sorted(loose, count) as spill:
            for index in spill.groups():
                self.replace(
                    index, count, self._newest([spill.read(index), self.bucket(index, count)])
                )
        for folder, names in loose.items():
            folder.remove_files(names)
        return count

    def bucket(self, index: int, count: int) -> pa.Table:
        """A bucket's rows, apart from any that are still in the journal."""
        return pa.concat_tables(
            self._read(shelf / _bucket_name(index, count)) for shelf in self._shelves
        )

    def replace(self, index: int, count: int, rows: pa.Table) -> None:
        passed = pc.equal(rows["status"], SKIPPED)
        for shelf, chosen in zip(self._shelves, (pc.invert(passed), passed), strict=True):
            file = shelf / _bucket_name(index, count)
            if (part := rows.filter(chosen)).num_rows:
                write_table(file, part, self.scratch)
            else:
                file.remove()

    def clear(self) -> None:
        self._entries.remove_files()
        for shelf in self._shelves:
            shelf.remove_files(
                [file.path for file in shelf.files() if _BUCKET_FILE.fullmatch(file.path)]
            )

    def _survey(self, expected_rows: int) -> tuple[int, dict[Location, list[str]]]:
        """How many buckets there should be, and the files that are not one of them.

        The number only grows, by doubling. The buckets of a smaller number are read as journal.
        """
        entries = [file for file in self._entries.files() if file.path.endswith(".parquet")]
        shelved = [
            (shelf, file, int(match[1]))
            for shelf in self._shelves
            for file in shelf.files()
            if (match := _BUCKET_FILE.fullmatch(file.path))
        ]
        size = sum(file.size for file in entries) + sum(file.size for _, file, _ in shelved)
        needed = max(
            1, expected_rows / BUCKET_ROWS, size / _BUCKET_BYTES, *(of for *_, of in shelved)
        )
        count = 2 ** math.ceil(math.log2(needed))
        loose = {self._entries: [file.path for file in entries]}
        for shelf, file, of in shelved:
            if of != count:
                loose.setdefault(shelf, []).append(file.path)
        return count, loose

    def _sorted(self, loose: dict[Location, list[str]], count: int) -> Spill:
        spill, held, size = Spill(self.schema), [], 0
        for folder, names in loose.items():
            ahead = REQUESTS if folder == self._entries else 1
            for number, table in enumerate(
                concurrently(self._read, (folder / name for name in names), ahead), 1
            ):
                held.append(table)
                size += table.get_total_buffer_size()
                if size > _BUCKET_BYTES or len(held) == 1000 or number == len(names):
                    rows, held, size = pa.concat_tables(held), [], 0
                    spill.scatter(rows, bucket_of(rows["path"], count))
        return spill

    def _read(self, file: Location) -> pa.Table:
        try:
            return read_table(file).cast(self.schema)
        except FileNotFoundError:
            return self.schema.empty_table()

    def _newest(self, tables: list[pa.Table]) -> pa.Table:
        """Runs are numbered, so clocks play no part. Within a run, the earlier table wins."""
        rows = pa.concat_tables([self.schema.empty_table(), *tables]).combine_chunks()
        order = pc.sort_indices(rows, [("path", "ascending"), ("run", "descending")])
        paths = rows["path"].take(order).combine_chunks()
        return rows.take(order.take(pc.index_in(paths.unique(), paths)))


def _bucket_name(index: int, count: int) -> str:
    return f"part-{index:05}-of-{count:05}.parquet"
