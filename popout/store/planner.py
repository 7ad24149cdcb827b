"""Deciding which inputs need work, a bucket at a time, and cutting that work into shards."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from popout.pipelines.run.products import Products
from popout.sources.inputs import INPUT_SCHEMA, UNLISTED, Input
from popout.storage.location import FORBIDDEN, UNREADABLE, concurrently
from popout.storage.tables import write_table
from popout.store.catalog import LISTED_SCHEMA, Listing
from popout.store.folder import Output
from popout.store.journal import SKIPPED, bucket_of
from popout.store.schema import FAILED, OK, SCHEMA, Outcomes, named_files, outcomes
from popout.store.spill import Spill

Flags = NDArray[np.bool_]

TASK_SCHEMA = pa.schema(
    [
        *LISTED_SCHEMA,
        pa.field("stored", pa.struct(SCHEMA)),  # The input's present row, if it has one.
        pa.field("unchanged", pa.bool_()),  # That row is of these very bytes.
        pa.field("incomplete", pa.bool_()),  # A file that the row names is gone.
    ]
)
_WITNESSES = 32
_GROUP = 2**16


@dataclass(frozen=True)
class Policy:
    products: Products
    retry_failed: bool = False
    prune: bool = False
    moved: bool = False
    """The archive was copied, so times and ETags are new: match inputs by path and size."""


@dataclass
class Plan:
    spill: Spill
    """The tasks, grouped so that they can be read back in the order of the listing."""
    model_seconds: float = 0.03
    """The model's rough cost for one image."""
    tasks: int = 0
    seconds: float = 0.0
    """A rough cost of the tasks on one core."""
    done: Outcomes = field(default_factory=Counter)
    """The `outcomes` of the inputs that need no work."""
    vanished: int = 0
    witnesses: list[Input] = field(default_factory=list)

    def draw_up(
        self, listing: Listing, output: Output, present: Iterable[str], policy: Policy
    ) -> None:
        """Compare the listing with the stored rows, and with the files `present` in OUT."""
        count = output.journal.compact(listing.inputs)
        hashes = np.fromiter(map(hash, present), np.int64)
        hashes.sort()
        with Spill(LISTED_SCHEMA) as buckets:
            # Several batches at once, or many buckets would each get many tiny pieces.
            groups = listing.spill.groups()
            for start in range(0, len(groups), 4):
                batch = pa.concat_tables(map(listing.spill.read, groups[start : start + 4]))
                buckets.scatter(batch, bucket_of(batch["path"], count))
            for index in range(count):
                stored = output.journal.bucket(index, count).combine_chunks()
                kept = self._compare(
                    _number_repeats(buckets.read(index)), stored, hashes, output, policy
                )
                if kept is not stored:
                    output.journal.replace(index, count, kept)

    def _compare(
        self,
        listed: pa.Table,
        stored: pa.Table,
        present: NDArray[np.int64],
        output: Output,
        policy: Policy,
    ) -> pa.Table:
        """Add one bucket's tasks, and return the rows that the bucket should now hold."""
        places = pc.index_in(listed["path"], stored["path"])
        old = stored.select(
            ["status", "error", "key", "input_size", "input_version", "products"]
        ).take(places)
        ok, failed = (_flags(pc.equal(old["status"], status)) for status in (OK, FAILED))
        # A manifest may still name a file that has gone, or been locked, since it was done.
        out_of_reach = ok & _flags(pc.equal(listed["size"], UNREADABLE))
        gone = out_of_reach & ~_flags(pc.equal(listed["version"], FORBIDDEN))
        same_version = _flags(pc.equal(listed["version"], old["input_version"]))
        same_key = _flags(pc.equal(listed["key"].fill_null(""), old["key"].fill_null("")))
        unchanged = _flags(pc.equal(listed["size"], old["input_size"])) & (
            same_version | policy.moved
        )
        incomplete = _flags(pa.array(_names_lost_file(stored, present)).take(places))
        wanting = ok & (incomplete | _lacks(old["products"], policy.products))
        todo = ~out_of_reach & (~unchanged | ~same_key | wanting | (failed & policy.retry_failed))

        tasks = listed.filter(todo)
        if tasks.num_rows:
            columns = [
                *tasks.columns,
                stored.take(places.filter(todo)).to_struct_array(),
                unchanged[todo],
                incomplete[todo],
            ]
            self.spill.scatter(
                pa.table(columns, schema=TASK_SCHEMA), tasks["order"].to_numpy() // _GROUP
            )
        self.tasks += tasks.num_rows
        self.seconds += self._seconds(tasks).sum()
        self.done += outcomes(old.filter(~todo & ~gone))
        self._call_witnesses(listed, ok & ~out_of_reach)

        if (renamed := unchanged & ~same_version).any():
            stored = _updated(
                stored, "input_version", places.filter(renamed), listed["version"].filter(renamed)
            )
        # Files are replaced before their rows. In case the run ends between the two, a row first
        # stops vouching for the files that are about to be replaced.
        if (changed := todo & ok & ~unchanged).any():
            stored = _updated(
                stored,
                "input_version",
                places.filter(changed),
                pa.repeat("replaced", changed.sum()),
            )
        if (asked := todo & wanting).any():
            made = old["products"].filter(asked)
            if not (lasting := _without_other_variants(made, policy.products)).equals(made):
                stored = _updated(stored, "products", places.filter(asked), lasting)
        absent = np.ones(stored.num_rows, bool)
        absent[places.filter(~gone).drop_null().to_numpy()] = False
        # Such rows stood for something other than an image, and go with it.
        obsolete = absent & (
            _flags(pc.equal(stored["status"], SKIPPED))
            | _flags(pc.equal(stored["input_version"], UNLISTED))
        )
        self.vanished += int((absent & ~obsolete).sum())
        dropped = absent if policy.prune else obsolete
        if not dropped.any():
            return stored
        output.root.remove_files(named_files(stored.filter(dropped))[0].to_pylist())
        return stored.filter(~dropped)

    def _call_witnesses(self, listed: pa.Table, ok: Flags) -> None:
        """Keep a few inputs from all over the source, those likeliest to be readable first."""
        if self.witnesses or not listed.num_rows:
            return
        sizes, rng = listed["size"].to_numpy(), np.random.default_rng(0)
        usable = _flags(listed["problem"].is_null()) & (
            (sizes != 0) | _flags(pc.equal(listed["version"], ""))
        )
        order = np.lexsort((rng.random(len(sizes)), sizes == UNREADABLE, ~ok))
        chosen = listed.select(INPUT_SCHEMA.names).take(order[usable[order]][:_WITNESSES])
        self.witnesses = [Input(**item) for item in chosen.to_pylist()]

    def store_shards(self, output: Output, run: int, seconds: float) -> list[tuple[str, int]]:
        """Store the tasks in lists of about this much work. Returns their names and lengths."""

        def store(numbered: tuple[int, pa.Table]) -> tuple[str, int]:
            name = f"{run}-{numbered[0]:07}"
            write_table(output.shards / f"{name}.parquet", numbered[1], output.journal.scratch)
            return name, numbered[1].num_rows

        return list(concurrently(store, enumerate(self._shards(seconds))))

    def _shards(self, seconds: float) -> Iterator[pa.Table]:
        """In the listing's order, so that a shard reads neighbours in a folder or an archive."""
        for group in self.spill.groups():
            tasks = self.spill.read(group).sort_by("order")
            numbers = self._seconds(tasks).cumsum() // seconds
            for start, count in zip(
                *np.unique(numbers, return_index=True, return_counts=True)[1:], strict=True
            ):
                yield tasks.slice(start, count)

    def _seconds(self, tasks: pa.Table) -> NDArray[np.float64]:
        """The model's time, and decoding by the byte. A doubtful file may be read only in part."""
        sizes = tasks["size"].to_numpy().clip(0, np.where(_flags(tasks["doubtful"]), 1e6, 1e8))
        return np.asarray(self.model_seconds + 2e-8 * sizes)


def _flags(values: Any) -> Flags:
    """An Arrow comparison as numpy, with null as false."""
    return np.asarray(values.fill_null(False))


def _number_repeats(listed: pa.Table) -> pa.Table:
    """The second input with a path becomes `path~2`, and so on."""
    if pc.count_distinct(listed["path"]).as_py() == listed.num_rows:
        return listed
    paths = listed["path"].to_pylist()
    taken, seen = set(paths), Counter[str]()
    for index, path in enumerate(paths):
        seen[path] += 1
        if seen[path] > 1:
            while f"{path}~{seen[path]}" in taken:
                seen[path] += 1
            paths[index] = f"{path}~{seen[path]}"
    return listed.set_column(0, "path", pa.array(paths))


def _lacks(made: pa.ChunkedArray, wanted: Products) -> Flags:
    short = [
        text
        for text in made.unique().drop_null().to_pylist()
        if not wanted.items() <= json.loads(text).items()
    ]
    return _flags(pc.is_in(made, pa.array(short, pa.string())))


def _names_lost_file(stored: pa.Table, present: NDArray[np.int64]) -> Flags:
    names, owners = named_files(stored)
    hashes = np.fromiter(map(hash, names.to_pylist()), np.int64, len(names))
    # Searches in rising order stay in the cache, however many files there are.
    order = hashes.argsort()
    first, after = (np.searchsorted(present, hashes[order], side) for side in ("left", "right"))
    lost = np.zeros(stored.num_rows, bool)
    lost[owners.to_numpy()[order[first == after]]] = True
    return lost


def _without_other_variants(made: pa.ChunkedArray, wanted: Products) -> pa.ChunkedArray:
    def keep(text: str) -> str:
        same = {name: old for name, old in json.loads(text).items() if wanted.get(name, old) == old}
        return json.dumps(same, sort_keys=True)

    kinds = made.unique()
    return pa.chunked_array([[keep(text) for text in kinds.to_pylist()]]).take(
        pc.index_in(made, kinds)
    )


def _updated(stored: pa.Table, column: str, rows: pa.ChunkedArray, values: Any) -> pa.Table:
    """The table with new values in these rows of one column."""
    spread = values.take(pc.index_in(pa.arange(0, stored.num_rows), rows.cast(pa.int64())))
    index = SCHEMA.get_field_index(column)
    return stored.set_column(index, SCHEMA.field(index), pc.coalesce(spread, stored[column]))
