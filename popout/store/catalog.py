"""The inputs, the stored rows and the files in OUT, side by side in a temporary database.

DuckDB joins them in bounded memory, and spills to disk beyond that.
"""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from popout.errors import PopoutError
from popout.sources.base import Input, printable
from popout.storage.location import File
from popout.store import format1
from popout.store.journal import Journal
from popout.store.schema import OK

INPUTS = pa.schema(
    dict.fromkeys(Input._fields, pa.string())
    | {"size": pa.int64(), "origin": pa.binary(), "offset": pa.int64()}
    | {"needs_sniffing": pa.bool_()}
)
STILL_THERE = f"(status != '{OK}' OR coalesce(unavailable, 'forbidden') = 'forbidden')"
"""Whether a listed input keeps its stored row. A manifest may name a done file that is gone."""
_FILES = pa.schema({"name": pa.string(), "size": pa.int64(), "version": pa.string()})
_STORED = (
    *("path", "key", "status", "error", "model", "weights", "input_size", "input_version"),
    *("origin_offset", "products", "run", "checked", "corrected", "replacing", "unusable"),
    "confidence",
)
_BATCH = 2**15
_STAMPS = "hash(name) AS name, hash(concat_ws('/', name, size, version)) AS stamp"


class Catalog:
    """Holds these tables:

    listed    an `Input` a row, and its `position` in the listing
    stored    a row's small columns, its `bucket`, its `base` path without a `~2`, and its
              number of `files`, which is null in format 1
    recorded  the `path` of each file's row, with hashes of its `name`, and of its `stamp`:
              name, size and version
    present   the same two hashes for each file that is in OUT
    """

    def __init__(self, workspace: Path, name: str = "catalog") -> None:
        settings: dict[str, Any] = {
            "memory_limit": "256MB",
            "threads": 2,
            "temp_directory": str(workspace / name),
            "autoinstall_known_extensions": False,
            "preserve_insertion_order": False,
        }
        self._db = duckdb.connect(config=settings)
        self._db.execute("SET enable_progress_bar = false")
        self._db.execute("CREATE MACRO fold(path) AS lower(upper(nfc_normalize(path)))")
        self.inputs = self.skipped = self.buckets = 0

    def close(self) -> None:
        self._db.close()

    def execute(self, sql: str, **parameters: Any) -> list[tuple[Any, ...]]:
        """Run a statement, and return its rows."""
        with _plain_errors():
            return self._db.execute(sql, parameters or None).fetchall()

    def value(self, sql: str, **parameters: Any) -> Any:
        """Run a query, and return its first value, or None if it has no row."""
        return next((row[0] for row in self.execute(sql, **parameters)), None)

    def batches(self, sql: str) -> Iterator[pa.Table]:
        """Stream a query's rows. No other statement may run meanwhile."""
        with _plain_errors():
            yield from map(pa.table, self._db.sql(sql).to_arrow_reader(_BATCH))

    def load_inputs(self, found: Iterable[Input | None]) -> None:
        """Fill `listed`, and count each None as a skipped file."""
        for number, batch in enumerate(_batched(found)):
            inputs = _as_table([item for item in batch if item], INPUTS)
            position = pa.arange(self.inputs, self.inputs + len(inputs))
            self.add("listed", number, inputs.append_column("position", position))
            self.inputs += len(inputs)
            self.skipped += len(batch) - len(inputs)

    def load_rows(self, journal: Journal, rewrite: bool = False) -> None:
        """Compact the journal, and fill `stored` and `recorded` afresh."""
        self.buckets = journal.compact(self.inputs, rewrite)
        for index in range(self.buckets):
            rows = journal.bucket(index, self.buckets).combine_chunks()
            base = format1.as_now_spelled(pc.replace_substring_regex(rows["path"], r"~\d+$", ""))
            small = {name: rows[name] for name in _STORED}
            small |= {"base": base, "files": pc.list_value_length(rows["files"])}
            self.add("stored", index, pa.table(small), f"*, {index} AS bucket")
            files = pc.list_flatten(rows["files"])
            recorded = {name: pc.struct_field(files, name) for name in _FILES.names}
            recorded["path"] = rows["path"].take(pc.list_parent_indices(rows["files"]))
            self.add("recorded", index, pa.table(recorded), f"path, {_STAMPS}")

    def load_files(self, files: Iterable[File]) -> None:
        """Fill `present`."""
        for number, batch in enumerate(_batched(files)):
            rows = [(printable(file.path), file.size, file.version) for file in batch]
            self.add("present", number, _as_table(rows, _FILES), _STAMPS)

    def add(self, name: str, number: int, part: pa.Table, columns: str = "*") -> None:
        """Add a part to a table. Part 0 starts it afresh."""
        into = f"INSERT INTO {name}" if number else f"CREATE OR REPLACE TABLE {name} AS"
        self._db.register("part", part)
        self.execute(f"{into} SELECT {columns} FROM part")
        self._db.unregister("part")


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Undo DuckDB's wrapping of Ctrl-C, and name the cause when it has no room to spill."""
    try:
        yield
    except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
        cause = str(error).partition("\n")[0]
        raise PopoutError(f"cannot plan the run: {cause}\nIt needs room in TMPDIR.") from error
    except RuntimeError as error:
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise


def _batched(items: Iterable[Any]) -> Iterator[list[Any]]:
    """Yield lists of the items. The first is yielded even if it is empty."""
    remaining = iter(items)
    yield list(itertools.islice(remaining, _BATCH))
    while batch := list(itertools.islice(remaining, _BATCH)):
        yield batch


def _as_table(rows: list[Any], schema: pa.Schema) -> pa.Table:
    return pa.table(list(zip(*rows, strict=True)), schema=schema) if rows else schema.empty_table()
