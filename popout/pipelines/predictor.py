"""popout as a stage in the user's own Ray Data job."""

import os
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from popout.errors import PopoutError, UnreadableImageError
from popout.executors.devices import Device, uses_local_gpu
from popout.models import registry
from popout.models.escalation import Escalation, in_use
from popout.outputs.base import Row
from popout.outputs.registry import requested_outputs
from popout.outputs.style import Settings
from popout.processor.pool import ProcessorPool, Request
from popout.sources.base import printable
from popout.sources.columns import BYTES_NAMES, PATH_NAMES, Columns
from popout.sources.http.options import DownloadOptions
from popout.sources.manifest import ManifestSource
from popout.sources.reader import Reader
from popout.storage.location import Location, prefetch, storage_errors
from popout.storage.urls import USER_AGENT
from popout.store.schema import FAILED, OK, RESULTS

_USUAL_COLUMNS = ("image", "bytes", "path")
_ADDED = (
    *("status", "error", "width", "height", "mask_png", "x0", "y0", "x1", "y1"),
    *("focal_x", "focal_y", "area", "confidence", "objects", "faces", "crops"),
    *("model", "weights"),
)


class Predictor:
    """A stage for `Dataset.map_batches`, which adds the columns of `results/` that describe images.

    The mask is PNG bytes in `mask_png`. As in `popout.run`, images are decoded in a child process,
    and one that cannot be read, or that crashes or hangs the decoder, gets the status `failed`.

    Args:
        model: A shipped model's name, a folder or URL that `popout train` made, or an ONNX file.
        column: The column of RGB arrays, files' bytes, paths or URLs. By default the first of
            `image`, `bytes` and `path`, or else one of the names that a run knows.
        crop: Shapes to find a crop of, such as "16:9".
        write: "cutout", "crop" or both, for columns with those files' bytes.
        outputs: A TOML file of further renditions, each of which gets such a column.
        prefix: Goes before the name of each added column, so that it replaces none of yours.
        escalate: A second model, such as "best", for the images that the first doubts.
        below: The confidence under which an image goes on. By default 0.9.
        settings: Any of `popout.run`'s `background`, `trim`, `canvas`, `fill`, `size`,
            `crop_size`, `format`, `quality` and `credits`.
        device: "cpu", "cuda", or "auto" to take a usable GPU if one is there.
        workers: How many cores to use. Give Ray the same number as `num_cpus`.
        timeout: Seconds for one image, and as many again for each 20 megapixels.
        user_agent: What to tell web servers in place of popout's name and version.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "default",
        column: str | None = None,
        crop: str | Iterable[str] = (),
        *,
        write: str | Iterable[str] = "mask",
        outputs: str | os.PathLike[str] | None = None,
        prefix: str = "",
        escalate: str | os.PathLike[str] | None = None,
        below: float | None = None,
        device: Device = "cpu",
        workers: int = 1,
        timeout: float = 30,
        user_agent: str | None = None,
        **settings: Any,
    ) -> None:
        if workers < 1 or timeout <= 0:
            raise PopoutError("workers and timeout must be above zero.")
        self._column, self._prefix, folder = column, prefix, registry.find(model)
        style = Settings(**settings, name=None)
        self._outputs = requested_outputs(write, crop, style, outputs, masks_in_rows=True)
        escalation = Escalation.requested(folder, escalate, below)
        gpu = uses_local_gpu(device, in_use(folder, escalation).values(), workers)
        self._pool = ProcessorPool(folder, workers, gpu, timeout, escalation)
        weakref.finalize(self, self._pool.close)
        self._pool.start_first()
        self._source = ManifestSource(Location.of("."), Columns())
        downloads = DownloadOptions(timeout, user_agent or USER_AGENT)
        self._reader = Reader(self._source, options=downloads)
        weakref.finalize(self, self._reader.close)

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """Return the batch with the added columns.

        Args:
            batch: Columns by name, as Ray Data passes them.
        """
        column, threads = self._find_column(list(batch)), 2 * self._pool.size
        rows = list(prefetch(self._row, batch[column], threads, threads))
        # Arrow arrays keep their types through a batch in which every value is null.
        added = {
            name: pa.array([row.get(name) for row in rows], RESULTS.field(name).type)
            for name in _ADDED
        }
        for name in (name for name, output in self._outputs.items() if output.folder):
            files = pa.array([row.get(name) for row in rows], pa.large_binary())
            added[name.replace(" ", "_").replace(":", "x")] = files
        return {**batch, **{self._prefix + name: values for name, values in added.items()}}

    def _find_column(self, names: list[str]) -> str:
        wanted = [self._column] if self._column else _USUAL_COLUMNS
        if found := next((name for name in wanted if name in names), None):
            return found
        for usual in (BYTES_NAMES, PATH_NAMES):
            if found := Columns(self._column).image_among(names, usual, "the batch"):
                return found
        raise PopoutError(
            f"the batch has no column {' or '.join(wanted)}. It has: {', '.join(names)}."
        )

    def _row(self, image: Any) -> Row:
        name = ""
        try:
            if isinstance(image, dict):  # Hugging Face's struct.
                image = image["bytes"] or image["path"]
            if isinstance(image, str | os.PathLike):
                name, image = self._read(os.fspath(image))
            request = Request(b"" if image is None else image, name, self._outputs)
            row, files = self._pool(request)
            return row | {name: file.data for name, file in files.items()} | {"status": OK}
        except UnreadableImageError as error:
            return {"status": FAILED, "error": printable(str(error))}

    def _read(self, entry: str) -> tuple[str, bytes | None]:
        """Read a path or URL as a manifest's entry is read. Returns its name and its bytes."""
        if not entry:
            raise UnreadableImageError("missing: the path is empty")
        with storage_errors("read an image"):
            item = self._source.look_up(entry)
            return item.name, self._reader.read(item)
