"""`popout report`: one HTML page to look through, of a size that does not grow with the run."""

import base64
import contextlib
import os
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import jinja2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from popout.errors import PopoutError
from popout.executors.cores import available_cores
from popout.executors.sandbox import SandboxPool
from popout.outputs.base import Row
from popout.pipelines.status import survey
from popout.sources.stored import input_of, open_reader
from popout.storage.location import Location, Url, prefetch, storage_errors
from popout.storage.options import GivenOptions, StorageOptions
from popout.store.folder import REPORT, OutputFolder
from popout.store.report_page import write_page
from popout.store.schema import FAILED, OK

_SAMPLE, _LEAST_CONFIDENT, _EXAMPLES, _CAUSES = 36, 18, 8, 20
_THUMBNAIL = 360
_TIMEOUT_S = 30


@dataclass
class _Selection:
    """The few rows that the page shows, gathered a bucket at a time."""

    sample: list[Row] = field(default_factory=list)
    least_confident: list[Row] = field(default_factory=list)
    examples: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    confidences: Any = field(default_factory=lambda: np.zeros(10, int))

    def add(self, rows: pa.Table) -> None:
        ok = rows.filter(pc.equal(rows["status"], OK))
        # By a hash of the path: a fair sample, and the same one each time.
        hashes = np.fromiter(map(zlib.crc32, ok["path"].cast(pa.binary()).to_pylist()), np.int64)
        self.sample += ok.take(hashes.argsort()[:_SAMPLE]).to_pylist()
        self.sample = sorted(self.sample, key=lambda row: zlib.crc32(row["path"].encode()))[
            :_SAMPLE
        ]
        confidences = ok["confidence"].to_numpy()
        self.least_confident += ok.take(confidences.argsort()[:_LEAST_CONFIDENT]).to_pylist()
        self.least_confident = sorted(self.least_confident, key=lambda row: row["confidence"])[
            :_LEAST_CONFIDENT
        ]
        self.confidences += np.histogram(confidences, 10, (0, 1))[0]
        for row in (
            rows.filter(pc.equal(rows["status"], FAILED)).select(["path", "error"]).to_pylist()
        ):
            if len(examples := self.examples[row["error"].partition(":")[0]]) < _EXAMPLES:
                examples.append(row)


def report(
    out: Url,
    page: Url | None = None,
    *,
    source_options: GivenOptions = None,
    out_options: GivenOptions = None,
) -> str:
    """Write one HTML page to look through, and return where it is.

    Args:
        out: The folder or URL prefix of a run.
        page: Where to write. By default `report.html` in `out`.
        source_options: How the run's source is reached, since `out` does not record that.
        out_options: How `out` is reached, and `page` if it is in the same kind of storage.
    """
    folder, picks = OutputFolder(Location.of(out, out_options)), _Selection()
    state, record = survey(folder, picks.add)
    rows = {row["path"]: row for row in picks.sample + picks.least_confident}
    pictures = _pictures(
        list(rows.values()),
        folder,
        record.source,
        record.settings.column,
        StorageOptions.parse(source_options),
    )

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("popout.pipelines"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = templates.get_template("report.html").render(
        status=state,
        history=record.history[-10:],
        causes=list(state.failures.items())[:_CAUSES],
        picks=picks,
        pictures=pictures,
    )
    target = folder.root.named(os.fspath(page)) if page else folder.root / REPORT
    with storage_errors(f"write {target}"):
        write_page(target, html.encode())
    return str(target)


def _pictures(
    rows: list[Row], folder: OutputFolder, source: str, column: str | None, options: StorageOptions
) -> dict[str, dict[str, str | None]]:
    """Encode each row's photo and mask as data URLs. What can no longer be read is left out."""
    rows = sorted(rows, key=lambda row: (row["origin"], row["origin_offset"] or 0))
    reader = None
    with contextlib.suppress(PopoutError), storage_errors("read the source"):
        reader = open_reader(source, column, options)
    setup = "popout.processor.thumbnail:thumbnailer", (_THUMBNAIL, _TIMEOUT_S)
    sandboxes = SandboxPool(min(available_cores(), 4), *setup)

    def photo(row: Row) -> bytes | None:
        return reader.read(input_of(row)) if reader else None

    def mask(row: Row) -> bytes | None:
        return row["mask_png"] or ((folder.root / row["mask"]).read() if row["mask"] else None)

    def both(row: Row) -> dict[str, str | None]:
        urls: dict[str, str | None] = {"photo": None, "mask": None}
        for name, layer in (("photo", photo), ("mask", mask)):
            with contextlib.suppress(PopoutError), storage_errors("read a picture"):
                if data := layer(row):
                    picture = sandboxes.call((data, name == "mask"), _TIMEOUT_S)
                    urls[name] = "data:image/webp;base64," + base64.b64encode(picture).decode()
        return urls

    try:
        return dict(zip((row["path"] for row in rows), prefetch(both, rows, ahead=4), strict=True))
    finally:
        sandboxes.close()
        if reader:
            reader.close()
