"""One shard of a run: read, analyse, store the files, and then store the rows."""

import json
import os
import queue
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from popout.errors import UnreadableImageError
from popout.pipelines.run.output import Output
from popout.pipelines.run.products import Products, file_name, needs_pixels
from popout.pipelines.run.rows import FAILED, OK, SCHEMA, Row, files_of, outcomes
from popout.runtime.journal import PASSED
from popout.runtime.sandbox import Sandbox
from popout.runtime.sources.inputs import Input, printable
from popout.runtime.sources.reader import Reader
from popout.runtime.sources.source import Source
from popout.runtime.storage import REQUESTS, storage_errors
from popout.runtime.tables import read_table
from popout.runtime.urls import without_secrets

Outcomes = Counter[tuple[str, str | None]]

_FLUSH_SECONDS = 4.0
_BYTES_IN_FLIGHT = 64 * 2**20
"""For each core. A single larger file goes alone."""


@dataclass(frozen=True)
class Job:
    """All that a worker needs to know of a run."""

    source: Source
    output: Output
    model: str
    model_path: str
    weights: str
    products: Products
    run: int
    timeout: float
    witnesses: tuple[Input, ...]


@dataclass(frozen=True)
class _Task:
    item: Input
    stored: Row | None
    """The input's present row, if it is an `ok` one."""
    unchanged: bool
    incomplete: bool


class Worker:
    """Threads wait on storage while a sandbox for each core computes."""

    def __init__(self, job: Job, cores: int) -> None:
        self._job, self._cores = job, cores
        factory = "popout.pipelines.run.analysis:Analysis"
        self._sandboxes = [Sandbox(factory, job.model_path, job.timeout) for _ in range(cores)]
        self._idle: queue.Queue[Sandbox] = queue.Queue()
        for sandbox in self._sandboxes:
            self._idle.put(sandbox)
        is_local = (
            job.source.root.is_local and job.output.root.is_local and not job.source.is_manifest
        )
        self._window = 3 * cores + (0 if is_local else REQUESTS)
        self._threads = ThreadPoolExecutor(self._window)
        self._reader = Reader(job.source, job.witnesses)

    def close(self) -> None:
        for sandbox in self._sandboxes:
            sandbox.close()
        self._reader.close()
        self._threads.shutdown(cancel_futures=True)

    def run(self, shard: str, advance: Callable[[int], None] = lambda images: None) -> Outcomes:
        """Do what is left of a shard. It may be called again after a crash, here or elsewhere."""
        output = self._job.output
        with storage_errors(f"use {output.root}"):
            earlier = output.journal.written_by(shard)
            done, counts = set(earlier["path"].to_pylist()), outcomes(earlier)
            tasks = [
                _task(row)
                for row in read_table(output.shards / f"{shard}.parquet").to_pylist()
                if row["path"] not in done
            ]
        tasks.reverse()
        pending: dict[Future[Row], int] = {}
        rows: list[Row] = []
        flushed = time.monotonic()
        try:
            while tasks or pending:
                while (
                    tasks
                    and len(pending) < self._window
                    and sum(pending.values()) < self._cores * _BYTES_IN_FLIGHT
                ):
                    task = tasks.pop()
                    read = self._reader.begin(task.item) if self._needs_photo(task) else None
                    pending[self._threads.submit(self._process, task, read)] = task.item.size
                finished = wait(pending, 1, FIRST_COMPLETED).done
                for future in finished:
                    del pending[future]
                    rows.append(future.result())
                advance(len(finished))
                if time.monotonic() - flushed > _FLUSH_SECONDS:
                    counts += self._flush(shard, rows)
                    flushed = time.monotonic()
        finally:
            counts += self._flush(shard, rows)
        return counts

    def _flush(self, shard: str, rows: list[Row]) -> Outcomes:
        table = pa.Table.from_pylist(rows, SCHEMA)
        # A failure to add to a good row is counted, but does not replace the row.
        lasting = table.filter(pa.array([not row.get("keeps_old_row") for row in rows], pa.bool_()))
        rows.clear()
        if lasting.num_rows:
            with storage_errors(f"write to {self._job.output.root}"):
                self._job.output.journal.append(shard, lasting)
        return outcomes(table)

    def _needs_photo(self, task: _Task) -> bool:
        if (
            not task.stored
            or not task.unchanged
            or task.incomplete
            or not (task.stored["mask"] or task.stored["mask_png"])
        ):
            return True
        return any(
            needs_pixels(product)
            for product, _ in self._job.products.items() - _made(task.stored).items()
        )

    def _process(self, task: _Task, read: Callable[[], bytes | None] | None) -> Row:
        job, item = self._job, task.item
        try:
            with storage_errors(f"read {job.source}"):
                data = read() if read else b""
            with storage_errors(f"write to {job.output.root}"):
                values = {"status": PASSED} if data is None else self._make(task, data)
        except UnreadableImageError as error:
            values = {
                "status": FAILED,
                "error": printable(str(error)),
                "keeps_old_row": task.stored and task.unchanged,
            }
        if task.stored and not values.get("keeps_old_row"):
            with storage_errors(f"write to {job.output.root}"):
                for name in set(files_of(task.stored).values()) - set(files_of(values).values()):
                    (job.output.root / name).remove()
        return (
            {"model": job.model, "weights": job.weights}
            | values
            | {
                "path": item.path,
                "key": item.key,
                "input_size": item.size,
                "input_version": item.version,
                "origin": without_secrets(printable(os.fsdecode(item.origin))),
                "origin_offset": item.offset,
                "run": job.run,
                "finished_at": datetime.now(UTC),
            }
        )

    def _make(self, task: _Task, data: bytes) -> Row:
        """Make what the input lacks. If its old files no longer hold, make those again too."""
        job, old = self._job, task.stored or {}
        made, files = _made(old), files_of(old)
        if task.incomplete:
            files = {
                product: name
                for product, name in files.items()
                if (job.output.root / name).exists()
            }
            made = {
                product: variant
                for product, variant in made.items()
                if product in files or product not in files_of(old)
            }
        mask = None
        if task.unchanged and old:
            mask = old["mask_png"] or (
                (job.output.root / files["mask"]).read() if "mask" in files else None
            )
        products = made | job.products
        reusable = task.unchanged and (mask is not None or old.get("weights") == job.weights)
        # Windows and masks in rows are cheap, so only files are ever kept.
        kept = {
            product: name
            for product, name in files.items()
            if reusable and made[product] == products[product]
        }
        wanted = {product: variant for product, variant in products.items() if product not in kept}

        name = task.item.path.partition("?")[0] if "://" in task.item.path else task.item.path
        values, contents = self._analyse(
            data, name, wanted, (mask, old["confidence"]) if mask else None
        )
        for product, (suffix, content) in contents.items():
            kept[product] = file_name(product, task.item.path, suffix)
            (job.output.root / kept[product]).write(content, job.output.journal.scratch)
        for crop in values["crops"]:
            crop["file"] = kept.get(f"crop {crop['aspect']}")
        if mask:
            values |= {"model": old["model"], "weights": old["weights"]}
        return values | {
            "status": OK,
            "mask": kept.get("mask"),
            "cutout": kept.get("cutout"),
            "products": json.dumps(products, sort_keys=True),
        }

    def _analyse(self, *request: Any) -> tuple[Row, dict[str, tuple[str, bytes]]]:
        sandbox = self._idle.get()
        try:
            values, contents = sandbox.call(self._job.timeout, *request)
        finally:
            self._idle.put(sandbox)
        return values, contents


def _task(row: Row) -> _Task:
    stored = row["stored"] if row["stored"]["status"] == OK else None
    return _Task(
        Input(*(row[name] for name in Input._fields)), stored, row["unchanged"], row["incomplete"]
    )


def _made(row: Row) -> Products:
    return dict(json.loads(row.get("products") or "{}"))
