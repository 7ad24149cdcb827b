"""The rows that an export takes, and the files that they name."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from popout.errors import PopoutError, UnreadableImageError
from popout.executors.cores import available_cores
from popout.executors.sandbox import SandboxPool
from popout.outputs.base import Row
from popout.sources.reader import Reader
from popout.sources.stored import input_of, open_reader
from popout.storage.location import prefetch, storage_errors
from popout.storage.options import StorageOptions
from popout.store.files import checksum
from popout.store.folder import OutputFolder, RunRecord
from popout.store.schema import FAILED, OK, RESULTS, conform

DESCRIBING = [name for name in RESULTS.names if name not in ("mask_png", "files", "made_from")]
"""The columns that a CSV file or a sample's JSON holds."""

_TIMEOUT_S = 30


class Selection:
    """Streams the rows of an OUT that meet an SQL condition, a bucket at a time."""

    def __init__(
        self,
        folder: OutputFolder,
        record: RunRecord,
        where: str | None,
        source_options: StorageOptions,
    ) -> None:
        self._source_options = source_options
        self._folder, self._record, self._where = folder, record, where
        self._exits = contextlib.ExitStack()
        self._db = self._exits.enter_context(duckdb.connect())
        self._db.execute("SET enable_progress_bar = false; SET enable_external_access = false")
        self._cores = available_cores()
        self._sandboxes = SandboxPool(
            self._cores, "popout.processor.dataset:decoder", (_TIMEOUT_S,)
        )
        self._exits.callback(self._sandboxes.close)
        self.taken = 0
        self._filtered(RESULTS.empty_table())

    def close(self) -> None:
        self._exits.close()

    def rows(self, with_failed: bool = False) -> Iterator[Row]:
        """Yield rows in the order in which their photos are read fastest."""
        statuses = pa.array([OK, FAILED] if with_failed else [OK])
        for bucket in self._folder.journal.rows():
            rows = conform(bucket.filter(pc.is_in(bucket["status"], statuses)), RESULTS)
            order = [(name, "ascending") for name in ("origin", "origin_offset", "path")]
            for batch in self._filtered(rows).sort_by(order).to_batches(1024):
                self.taken += len(batch)
                yield from batch.to_pylist()

    def map[Result](self, function: Callable[[Row], Result]) -> Iterator[Result]:
        """Map the rows that are ok, in order, on threads. One that cannot be used is named."""

        def call(row: Row) -> Result:
            try:
                return function(row)
            except (UnreadableImageError, FileNotFoundError) as error:
                cause = error if isinstance(error, PopoutError) else "one of its files is missing"
                raise PopoutError(
                    f"cannot export {row['path']}: {cause}.\n"
                    "Repeat `popout run` to bring it up to date, or leave it out with --where."
                ) from error

        threads = 2 * self._cores + 8 * (not self._folder.root.is_local)
        return prefetch(call, self.rows(), threads, threads)

    def _filtered(self, rows: pa.Table) -> pa.Table:
        if self._where is None:
            return rows
        try:
            numbered = self._db.from_arrow(rows.append_column("_number", pa.arange(0, len(rows))))
            chosen = numbered.filter(self._where).select("_number").to_arrow_table()
        except duckdb.Error as error:
            raise PopoutError(f"cannot use --where: {error}") from error
        return rows.take(chosen["_number"])

    def file(self, name: str) -> bytes:
        return (self._folder.root / name).read()

    def mask(self, row: Row) -> bytes | None:
        """Read the mask that the row was made from, if it is stored."""
        if not row["mask"]:
            return row["mask_png"]  # type: ignore[no-any-return]
        data = self.file(row["mask"])
        recorded = (
            it["edit"] or it["checksum"] for it in row["files"] or [] if it["output"] == "mask"
        )
        if (digest := next(recorded, None)) and digest != checksum(data):
            raise UnreadableImageError("its mask was edited after the last run")
        return data

    def photo(self, row: Row) -> bytes:
        """Read the photo that the row was made from."""
        with storage_errors(f"read {self._record.source}"):
            data = self._reader.read(input_of(row)) or b""
        if (digest := (row["made_from"] or {}).get("checksum")) and digest != checksum(data):
            raise UnreadableImageError("the photo changed after the last run")
        return data

    @functools.cached_property
    def _reader(self) -> Reader:
        reader = open_reader(
            self._record.source, self._record.settings.column, self._source_options
        )
        return self._exits.enter_context(contextlib.closing(reader))

    def decoded(self, task: str, row: Row, *arguments: Any) -> Any:
        """Have a sandbox do one of the tasks of `processor.dataset`."""
        return self._sandboxes.call((task, (row["width"], row["height"]), *arguments), _TIMEOUT_S)
