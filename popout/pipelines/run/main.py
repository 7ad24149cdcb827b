"""The course of a run: list, plan, work, and fold the journal into results."""

import time
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from popout import __version__
from popout.errors import PopoutError
from popout.executors.devices import Device
from popout.executors.shards import map_shards
from popout.models.source import ModelSource
from popout.pipelines.run.compute import Compute, Engine
from popout.pipelines.run.products import wanted_products
from popout.pipelines.run.task import Job
from popout.sources.columns import Columns
from popout.sources.source import Source
from popout.storage.location import Location, Url, storage_errors
from popout.store.catalog import LISTED_SCHEMA, Listing
from popout.store.folder import FORMAT, Output
from popout.store.journal import SKIPPED
from popout.store.lease import Lease
from popout.store.planner import TASK_SCHEMA, Plan, Policy
from popout.store.schema import OK, Outcomes, failures
from popout.store.spill import Spill


@dataclass(frozen=True)
class Summary:
    """How a run ended. `ok` and `failed` count all present inputs, whichever run did them."""

    out: str
    ok: int
    failed: int
    failures: dict[str, int]
    """The failed inputs by cause."""
    computed: int
    """Images that this run worked on."""
    passed_over: int
    """Files that are not images."""
    vanished: int
    """Inputs of earlier runs that are no longer in the source."""
    seconds: float


def run(
    source: Url,
    out: Url,
    *,
    model: Url = "default",
    write: str | Iterable[str] = "mask",
    crop: str | Iterable[str] = (),
    crop_size: int | None = None,
    background: str | None = None,
    masks_in_rows: bool = False,
    column: str | None = None,
    key_column: str | None = None,
    workers: int | None = None,
    engine: Engine = "auto",
    device: Device = "auto",
    address: str | None = None,
    timeout: float = 30,
    retry_failed: bool = False,
    prune: bool = False,
    source_moved: bool = False,
    keep_old_rows: bool = False,
    overwrite: bool = False,
    progress: bool = True,
) -> Summary:
    """Find the salient objects of every image in `source`, and store masks and rows in `out`.

    The arguments are the options of `popout run`. The same call again does only what is left.
    Raises `PopoutError` if the run cannot finish, finds no image, or every image fails.
    """
    began, started = time.monotonic(), _now()
    if timeout <= 0:
        raise PopoutError("--timeout must be above zero.")
    products = wanted_products(write, crop, crop_size, background, masks_in_rows)
    chosen, output = ModelSource.of(model), Output(Location.of(out))
    folder = chosen.folder
    compute = Compute.choose(workers, engine, device, address, folder, progress)
    with storage_errors(f"read {Location.of(source)}"):
        inputs = Source.of(source, Columns(column, key_column))

    with storage_errors(f"write to {output.root}"), ExitStack() as stack:
        compute.connect(stack)
        output.prepare(inputs)
        lease = stack.enter_context(Lease(output.leases, str(output.root)))
        earlier = output.record()
        if earlier and not overwrite:
            output.check_continues(earlier, inputs, folder, moved=source_moved, mixed=keep_old_rows)
        if compute.address:
            compute.check_workers(inputs, chosen, output)
        listing = Listing(stack.enter_context(Spill(LISTED_SCHEMA)))
        spread = (
            partial(map_shards, what="archive indexes", say=compute.say)
            if compute.address
            else None
        )
        with storage_errors(f"read {inputs}"):
            listing.extend(inputs.inputs(output.indexes, output.filter_for(inputs), spread))
        if not listing.inputs:
            raise _no_images(inputs, listing.passed_over)
        if prune and listing.unlisted:
            raise PopoutError(
                f"{listing.unlisted} cannot be listed, so --prune would remove its results."
            )

        lease.check()
        if earlier and overwrite:
            output.clear(earlier)
        output.tidy()
        plan = Plan(stack.enter_context(Spill(TASK_SCHEMA)), folder.seconds)
        moved = source_moved and earlier is not None and earlier["source"] != str(inputs)
        plan.draw_up(listing, output, output.files(), Policy(products, retry_failed, prune, moved))
        number = earlier["run"] + 1 if earlier else 1
        record = {
            "format": FORMAT,
            "popout": __version__,
            "source": str(inputs),
            "model": folder.name,
            "weights": folder.weights,
            "settings": {"products": products, "column": column, "key_column": key_column},
            "run": number,
            "started": started,
            "finished": None,
            "tasks": plan.tasks,
            "history": earlier["history"] if earlier and not overwrite else [],
        }
        output.store(record)

        counts: Outcomes = Counter()
        if plan.tasks:
            job = Job(inputs, output, chosen, products, number, timeout, tuple(plan.witnesses))
            try:
                counts = compute.work(job, plan, lease.check)
            except KeyboardInterrupt:
                output.journal.compact()
                raise
        lease.check()
        output.journal.compact()
        output.tidy()
        computed, seconds = counts.total() - counts[SKIPPED, None], time.monotonic() - began
        if computed:
            record["history"].append(
                {"started": started, "images": computed, "seconds": round(seconds, 2)}
            )
        output.store(record | {"finished": _now()})

    counts += plan.done
    causes, passed_over = failures(counts), listing.passed_over + counts[SKIPPED, None]
    if not counts[OK, None]:
        if not causes:
            raise _no_images(inputs, passed_over)
        listed = ", ".join(f"{count:,} {cause}" for cause, count in causes.items())
        raise PopoutError(
            f"every image failed: {listed}. Each one's error is in {output.journal.results}."
        )
    return Summary(
        str(output.root),
        counts[OK, None],
        sum(causes.values()),
        causes,
        computed,
        passed_over,
        plan.vanished,
        seconds,
    )


def _no_images(source: Source, passed_over: int) -> PopoutError:
    others = f" It has {passed_over:,} other files." if passed_over else ""
    return PopoutError(f"found no image in {source}.{others}")


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
