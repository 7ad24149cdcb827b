"""One input of a run: what it still needs, its files, and its row."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from popout.errors import UnreadableImageError
from popout.models.source import ModelSource
from popout.pipelines.run.products import Files, Products, file_name, needs_pixels
from popout.sources.inputs import Input, printable
from popout.sources.source import Source
from popout.storage.location import storage_errors
from popout.storage.urls import without_secrets
from popout.store.folder import Output
from popout.store.journal import SKIPPED
from popout.store.schema import FAILED, OK, Row, files_of

Analyse = Callable[..., tuple[Row, Files]]
"""Calls `Analysis`, wherever that runs."""


@dataclass(frozen=True)
class Job:
    """All that a worker needs to know of a run."""

    source: Source
    output: Output
    model: ModelSource
    products: Products
    run: int
    timeout: float
    witnesses: tuple[Input, ...]
    flush_seconds: float = 4.0
    """How long a worker holds rows before it stores them."""


@dataclass(frozen=True)
class Task:
    job: Job
    item: Input
    old: Row
    """The input's present row if that is `ok`, and else empty."""
    unchanged: bool
    """The old row is of these very bytes."""
    incomplete: bool
    """A file that the old row names is gone."""

    @classmethod
    def from_shard(cls, job: Job, listed: dict[str, Any]) -> Self:
        old = listed["stored"] if listed["stored"]["status"] == OK else {}
        item = Input(*(listed[name] for name in Input._fields))
        return cls(job, item, old, bool(old) and listed["unchanged"], listed["incomplete"])

    @property
    def needs_photo(self) -> bool:
        """Crop windows need only a stored mask."""
        has_mask = self.unchanged and (self.old["mask"] or self.old["mask_png"])
        lacking = self.job.products.items() - self._made.items()
        return self.incomplete or not has_mask or any(needs_pixels(name) for name, _ in lacking)

    def do(self, read: Callable[[], bytes | None], analyse: Analyse) -> tuple[Row, bool]:
        """Store the input's files. Returns its row, and whether that should replace the old one."""
        job, item = self.job, self.item
        with storage_errors(f"write to {job.output.root}"):
            try:
                with storage_errors(f"read {job.source}"):
                    data = read()
                values = {"status": SKIPPED} if data is None else self._make(data, analyse)
            except UnreadableImageError as error:
                values = {"status": FAILED, "error": printable(str(error))}
            # A failure to add to a good row does not cost the row.
            replaces = not (self.unchanged and values["status"] == FAILED)
            if replaces:
                for name in set(files_of(self.old).values()) - set(files_of(values).values()):
                    (job.output.root / name).remove()
        identity = {
            "path": item.path,
            "key": item.key,
            "model": job.model.folder.name,
            "weights": job.model.folder.weights,
            "input_size": item.size,
            "input_version": item.version,
            "origin": without_secrets(printable(os.fsdecode(item.origin))),
            "origin_offset": item.offset,
            "run": job.run,
            "finished_at": datetime.now(UTC),
        }
        return identity | values, replaces

    @property
    def _made(self) -> Products:
        return dict(json.loads(self.old.get("products") or "{}"))

    def _make(self, data: bytes, analyse: Analyse) -> Row:
        """Make what the input lacks. If its old files no longer hold, make those again too."""
        job, old, root = self.job, self.old, self.job.output.root
        made, files = self._made, files_of(old)
        for product, name in list(files.items()):
            if product not in made or (self.incomplete and not (root / name).exists()):
                del files[product]
                made.pop(product, None)
        mask = None
        if self.unchanged:
            mask = (root / files["mask"]).read() if "mask" in files else old["mask_png"]
        if not (mask or (self.unchanged and old["weights"] == job.model.folder.weights)):
            files = {}

        # Windows and masks in rows are cheap to make again, so only files are kept.
        products = made | job.products
        files = {name: file for name, file in files.items() if made[name] == products[name]}
        wanted = {name: variant for name, variant in products.items() if name not in files}
        path = self.item.path
        name = path.partition("?")[0] if "://" in path else path
        values, contents = analyse(data, name, wanted, (mask, old["confidence"]) if mask else None)

        for product, (suffix, content) in contents.items():
            files[product] = file_name(product, path, suffix)
            (root / files[product]).write(content, job.output.journal.scratch)
        for crop in values["crops"]:
            crop["file"] = files.get(f"crop {crop['aspect']}")
        if mask:
            values |= {"model": old["model"], "weights": old["weights"]}
        return values | {
            "status": OK,
            "mask": files.get("mask"),
            "cutout": files.get("cutout"),
            "products": json.dumps(products, sort_keys=True),
        }
