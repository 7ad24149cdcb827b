"""Deciding which inputs need work, and cutting that work into shards."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from popout.models.escalation import Escalation
from popout.outputs.registry import Outputs, parse_outputs
from popout.sources.base import Input, printable
from popout.storage.location import prefetch
from popout.storage.tables import write_table
from popout.storage.urls import without_secrets
from popout.store.catalog import INPUTS, STILL_THERE, Catalog
from popout.store.folder import OutputFolder
from popout.store.journal import Journal, newest
from popout.store.schema import FAILED, OK, RELEASED, ROWS, SKIPPED, RowCounts, with_columns
from popout.store.spill import Spill

logger = logging.getLogger(__name__)

TASKS = pa.schema(
    [
        *INPUTS,
        ("position", pa.int64()),
        ("seconds", pa.float64()),  # A rough cost on one core.
        ("unchanged", pa.bool_()),  # The listing says that the row is of these very bytes.
        ("files_changed", pa.bool_()),  # One that the row names is gone, or may be edited.
        ("expects_photo", pa.bool_()),  # It will probably have to read the input.
        ("shares_name", pa.bool_()),  # Another path is the same once case is folded.
        ("stored", pa.struct(ROWS)),  # Its present row, if it has one.
    ]
)
_HEALTH_PROBES = 512
"""Enough to find a live host in a list that is 99% dead."""
_GROUP = 2**16
_USUALLY_ESCALATED = 0.25

_COMPARE = f"""
CREATE TABLE compared AS
WITH suspect AS (
    SELECT path, bool_or(name NOT IN (FROM present SELECT name)) AS lost,
        bool_or(name IN (FROM present SELECT name)) AS touched
    FROM recorded ANTI JOIN present USING (stamp) GROUP BY path
), facts AS (
    SELECT position, bucket,
        coalesce(status = '{OK}', false) AS ok,
        ok AND unavailable IS NOT NULL AS out_of_reach,
        coalesce(status != '{RELEASED}', false) AND size IS NOT DISTINCT FROM input_size
            AND (version IS NOT DISTINCT FROM input_version
                OR ($moved AND corrected IS NOT true)) AS unchanged,
        coalesce(lost, false) AS is_lost,
        coalesce(touched, false) OR (ok AND files IS NULL) AS is_touched,
        is_lost OR is_touched OR coalesce(replacing, false) AS files_changed,
        coalesce(listed.key IS DISTINCT FROM stored.key AND contains(products, '{{key}}'), false)
            AS is_renamed,
        coalesce(list_contains($lacking, products), false) OR is_renamed AS lacks,
        coalesce(ok AND confidence < $below::DOUBLE AND weights != $second_weights
            AND corrected IS NOT true, false) AS is_doubtful,
        NOT out_of_reach AND (NOT unchanged OR (ok AND (files_changed OR lacks OR is_doubtful))
            OR coalesce(status = '{SKIPPED}' AND NOT needs_sniffing, false)
            OR ($retry_failed AND status = '{FAILED}')) AS is_task,
        NOT (ok AND unchanged) OR is_lost OR is_doubtful OR is_renamed
            OR coalesce(list_contains($lacking_pictures, products), false) AS expects_photo,
        -- Files are replaced before their rows, so the row first says that they may be.
        coalesce(is_task AND files > 0 AND NOT is_touched AND unusable IS NULL
            AND (NOT (ok AND unchanged) OR is_lost OR is_doubtful
                OR list_contains($outdated, products)),
            false) AS will_replace,
        unchanged AND NOT is_renamed AND ($moved OR listed.key IS DISTINCT FROM stored.key
            OR "offset" IS DISTINCT FROM origin_offset) AS relabel,
        if(expects_photo OR lacks,
           if(is_doubtful, $second_seconds, $model_seconds)
               + 2e-8 * least(coalesce(size, 0), if(needs_sniffing, 1e6, 1e8)),
           0.002)::DOUBLE AS seconds
    FROM listed LEFT JOIN stored USING (path) LEFT JOIN suspect USING (path)
)
SELECT * FROM facts WHERE is_task OR relabel
"""
_SHARED_NAMES = """
    SELECT hash(fold(path)) FROM (FROM listed SELECT path UNION ALL FROM stored SELECT path)
    GROUP BY ALL HAVING min(hash(path)) != max(hash(path))
"""


@dataclass
class Plan:
    """The tasks of a run, and the counts of the inputs that need none."""

    spill: Spill
    """The tasks, grouped so that they can be read back in the order of the listing."""
    tasks: int = 0
    seconds: float = 0.0
    """A rough cost of the tasks on one core."""
    done: RowCounts = field(default_factory=RowCounts)
    has_strays: bool = False
    """OUT has files that no row names."""

    def store_shards(self, folder: OutputFolder, run: int, seconds: float) -> list[tuple[str, int]]:
        """Store the tasks in lists of about this much work. Returns their names and lengths."""

        def store(numbered: tuple[int, pa.Table]) -> tuple[str, int]:
            name = f"{run}-{numbered[0]:07}"
            write_table(folder.shards / f"{name}.parquet", numbered[1], folder.journal.scratch)
            return name, len(numbered[1])

        return list(prefetch(store, enumerate(self._shards(seconds))))

    def _shards(self, seconds: float) -> Iterator[pa.Table]:
        """Keep the listing's order, so that a shard reads neighbours in a folder or an archive."""
        for group in self.spill.groups():
            tasks = self.spill.read(group).sort_by("position")
            numbers = tasks["seconds"].to_numpy().cumsum() // seconds
            _, starts, counts = np.unique(numbers, return_index=True, return_counts=True)
            yield from map(tasks.slice, starts, counts)


def build_plan(
    catalog: Catalog,
    journal: Journal,
    spill: Spill,
    wanted: Outputs,
    model_seconds: float,
    *,
    retry_failed: bool = False,
    moved: bool = False,
    escalation: Escalation | None = None,
) -> Plan:
    """Compare the inputs with the rows and the files. Rows whose input has moved are updated.

    `moved` says that the archive was copied, so that inputs are matched by path and size alone.
    Only those with a correction are read again.
    """
    second_seconds = escalation.model.config.seconds if escalation else 0.0
    catalog.execute(
        _COMPARE,
        moved=moved,
        retry_failed=retry_failed,
        model_seconds=model_seconds + _USUALLY_ESCALATED * second_seconds,
        second_seconds=second_seconds,
        second_weights=escalation.weights if escalation else "",
        below=escalation.below if escalation else 0.0,
        **_shortfalls(catalog, wanted),
    )
    ((tasks, seconds),) = catalog.execute(
        "SELECT count(*), sum(seconds) FROM compared WHERE is_task"
    )
    strays = catalog.value("SELECT count(*) FROM present ANTI JOIN recorded USING (name)")
    plan = Plan(spill, tasks, seconds or 0.0, has_strays=strays > 0)
    logger.debug(
        "%d of %d inputs need work; no row vouches for %d files", tasks, catalog.inputs, strays
    )
    for rows in catalog.batches(f"""
        SELECT status, error, weights, corrected, unusable FROM stored JOIN listed USING (path)
        WHERE position NOT IN (SELECT position FROM compared WHERE is_task) AND {STILL_THERE}
    """):
        plan.done += RowCounts.of(rows)
    if catalog.value("SELECT count(*) FROM compared"):
        _gather_tasks(catalog, journal, spill)
    return plan


def health_probes(catalog: Catalog) -> tuple[Input, ...]:
    """Choose a few inputs from all over the source, those likeliest to be readable first."""
    # A web address has the size zero, but unlike an empty file it has no time or tag.
    probes = catalog.execute(f"""
        SELECT listed.* EXCLUDE position FROM listed
        WHERE problem IS NULL AND (size IS DISTINCT FROM 0 OR contains(path, '://') OR version = '')
        ORDER BY unavailable IS NOT NULL,
            hash(path) NOT IN (SELECT hash(path) FROM stored WHERE status = '{OK}'), hash(path)
        LIMIT {_HEALTH_PROBES}
    """)
    return tuple(Input(*probe) for probe in probes)


def shown_origin(origin: bytes) -> str:
    """Spell an input's origin as its row does."""
    return without_secrets(printable(os.fsdecode(origin)))


def _shortfalls(catalog: Catalog, wanted: Outputs) -> dict[str, list[str]]:
    """Sort the distinct cells of `products` by how they fall short of what is wanted."""
    cells: dict[str, list[str]] = {"lacking": [""], "lacking_pictures": [""], "outdated": [""]}
    for (products,) in catalog.execute("SELECT DISTINCT products FROM stored"):
        made = parse_outputs(products)
        if short := [output for name, output in wanted.items() if made.get(name) != output]:
            cells["lacking"].append(products)
            if any(output.needs_pixels for output in short) or "mask" not in made:
                cells["lacking_pictures"].append(products)
            if any(output.name in made for output in short):
                cells["outdated"].append(products)
    return cells


def _gather_tasks(catalog: Catalog, journal: Journal, spill: Spill) -> None:
    """Join each task to its whole row, a bucket at a time: rows may hold masks."""
    catalog.execute(f"""
        CREATE TABLE shared_names AS {_SHARED_NAMES};
        CREATE TABLE work AS
        SELECT listed.*, compared.* EXCLUDE position,
            hash(fold(path)) IN (FROM shared_names) AS shares_name
        FROM compared JOIN listed USING (position) ORDER BY bucket
    """)
    for (index,) in catalog.execute("SELECT DISTINCT bucket FROM work"):
        stored = ROWS.empty_table() if index is None else journal.bucket(index, catalog.buckets)
        updated, where = [], "IS NULL" if index is None else f"= {index}"
        for work in catalog.batches(f"SELECT * FROM work WHERE bucket {where}"):
            rows = _updated(stored.take(pc.index_in(work["path"], stored["path"])), work)
            tasks = work.append_column("stored", rows.to_struct_array()).filter(work["is_task"])
            spill.scatter(tasks.select(TASKS.names), tasks["position"].to_numpy() // _GROUP)
            if changed := rows.filter(pc.or_(work["relabel"], work["will_replace"])):
                updated.append(changed)
        if updated:
            journal.replace(index, catalog.buckets, newest(*updated, stored))


def _updated(rows: pa.Table, work: pa.Table) -> pa.Table:
    """Give rows their inputs' new labels, and mark those whose files are to be replaced."""
    if not pc.any(pc.or_(work["relabel"], work["will_replace"])).as_py():
        return rows
    labels = {
        "key": work["key"],
        "input_version": work["version"],
        "origin": pa.array(map(shown_origin, work["origin"].to_pylist()), pa.string()),
        "origin_offset": work["offset"],
    }
    return with_columns(
        rows,
        replacing=pc.or_kleene(rows["replacing"], work["will_replace"]),
        **{name: pc.if_else(work["relabel"], new, rows[name]) for name, new in labels.items()},
    )
