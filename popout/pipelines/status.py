"""`popout status`: how far the work in a folder has come, during a run or after it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from popout.storage.location import Location, Url, storage_errors
from popout.store.folder import Output
from popout.store.lease import is_held
from popout.store.schema import OK, Outcomes, failures, outcomes


@dataclass(frozen=True)
class Status:
    state: Literal["running", "interrupted", "finished"]
    source: str
    model: str
    ok: int
    without_object: int
    """The `ok` images in which nothing is salient."""
    failed: int
    failures: dict[str, int]
    remaining: int
    rate: float | None
    """Images a second in the last run that did any, start-up included."""


def status(out: Url) -> Status:
    """Count the rows in `out`, those still in the journal included. Nothing is written."""
    return survey(Output(Location.of(out)))


def survey(output: Output, visit: Callable[[pa.Table], None] = lambda rows: None) -> Status:
    """`visit` also gets each bucket of rows."""
    with storage_errors(f"read {output.root}"):
        record, running = output.existing_record(), is_held(output.leases)
        counts, without_object, recent, last = Outcomes(), 0, 0, None
        for rows in output.journal.rows():
            counts += outcomes(rows)
            without_object += rows["x0"].filter(pc.equal(rows["status"], OK)).null_count
            times = (
                rows["finished_at"].filter(pc.equal(rows["run"], record["run"])).cast(pa.int64())
            )
            if len(times):
                recent, last = recent + len(times), max(last or 0, pc.max(times).as_py() / 1000)
            visit(rows)

    rate = None
    if last and not record["finished"]:
        rate = recent / max(last - datetime.fromisoformat(record["started"]).timestamp(), 0.001)
    elif record["history"]:
        rate = record["history"][-1]["images"] / record["history"][-1]["seconds"]
    causes = failures(counts)
    return Status(
        state="running" if running else "finished" if record["finished"] else "interrupted",
        source=record["source"],
        model=record["model"],
        ok=counts[OK, None],
        without_object=without_object,
        failed=sum(causes.values()),
        failures=causes,
        remaining=0 if record["finished"] else max(0, record["tasks"] - recent),
        rate=rate,
    )
