"""`popout status`: how far the work in a folder has come, during a run or after it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from popout.storage.location import Location, Url, storage_errors
from popout.storage.options import GivenOptions
from popout.store.folder import OutputFolder, RunRecord
from popout.store.lease import is_held
from popout.store.schema import OK, RowCounts, count_values


@dataclass(frozen=True)
class Status:
    """The state of an OUT.

    Attributes:
        state: "running", "interrupted" or "finished".
        source: The SOURCE of the latest run.
        model: The latest model that made rows.
        ok: The inputs that have a result.
        without_object: Those of them in which nothing is salient.
        failed: The inputs that have none.
        failures: Those inputs by cause.
        remaining: The inputs that the latest run has still to do.
        rate: Images a second in the last run that did any, start-up included.
        corrected: The results that are made from a mask of yours.
        unusable_corrections: Each mask of yours that a run could not use, with the reason.
    """

    state: Literal["running", "interrupted", "finished"]
    source: str
    model: str
    ok: int
    without_object: int
    failed: int
    failures: dict[str, int]
    remaining: int
    rate: float | None
    corrected: int
    unusable_corrections: list[str]


def status(out: Url, *, out_options: GivenOptions = None) -> Status:
    """Count the rows of a run, those still in its journal included. Nothing is written.

    Args:
        out: The folder or URL prefix of the run.
        out_options: How it is reached.
    """
    return survey(OutputFolder(Location.of(out, out_options)))[0]


def survey(
    folder: OutputFolder, visit: Callable[[pa.Table], None] = lambda rows: None
) -> tuple[Status, RunRecord]:
    """Compute the status, and pass each bucket of rows to `visit` on the way."""
    with storage_errors(f"read {folder.root}"):
        record = folder.required_record()
        running, counts, models = is_held(folder.leases), RowCounts(), Counter[str]()
        without_object, recent, last = 0, 0, 0.0
        for rows in folder.journal.rows():
            counts += RowCounts.of(rows, record.run)
            ok = rows.select(["x0", "model"]).filter(pc.equal(rows["status"], OK))
            models += count_values(ok["model"])
            without_object += ok["x0"].null_count
            recent += count_values(pc.coalesce(rows["checked"], rows["run"]))[record.run]
            last = max(last, (pc.max(rows["finished_at"].cast(pa.int64())).as_py() or 0) / 1000)
            visit(rows)

    rate = None
    if counts.computed and not record.finished:
        rate = recent / max(last - datetime.fromisoformat(record.started).timestamp(), 0.001)
    elif record.history:
        rate = record.history[-1].images / record.history[-1].seconds
    return Status(
        state="running" if running else "finished" if record.finished else "interrupted",
        source=record.source,
        model=record.model if record.model in models or not models else models.most_common()[0][0],
        ok=counts.statuses[OK],
        without_object=without_object,
        failed=counts.causes.total(),
        failures=counts.failures,
        remaining=0 if record.finished else max(0, record.tasks - recent),
        rate=rate,
        corrected=counts.corrected,
        unusable_corrections=sorted(counts.unusable),
    ), record
