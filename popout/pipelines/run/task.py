"""Bringing one input's row and files up to date."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from popout.errors import PopoutError, UnreadableImageError, UnusableMaskError
from popout.logs import one_line
from popout.models.escalation import Escalation, in_use
from popout.models.registry import ModelFolder
from popout.outputs.base import Output, Row
from popout.outputs.crop import CropWindow
from popout.outputs.mask import Mask, MaskInRow
from popout.outputs.picture import Picture
from popout.outputs.registry import Outputs, parse_outputs, variants
from popout.processor.pool import Request, Result
from popout.sources.base import Input, Source, printable
from popout.sources.http.options import DownloadOptions
from popout.storage.location import storage_errors
from popout.store.files import RowFiles, Strays, checksum
from popout.store.folder import OutputFolder
from popout.store.planner import shown_origin
from popout.store.schema import FAILED, OK, SKIPPED

logger = logging.getLogger(__name__)

_MASK = Mask.kind
_Process = Callable[[Request], Result]


@dataclass(frozen=True)
class Job:
    """All that a worker needs to know of a run."""

    source: Source
    folder: OutputFolder
    model: ModelFolder
    outputs: Outputs
    run: int
    timeout: float
    health_probes: tuple[Input, ...]
    strays: Strays
    downloads: DownloadOptions
    escalation: Escalation | None
    flush_seconds: float = 4.0
    """How long a worker holds rows before it stores them."""

    @property
    def models(self) -> dict[str, ModelFolder]:
        """By their weights."""
        return in_use(self.model, self.escalation)

    def with_backdrop(self, output: Output) -> Output:
        """Give an output that only an earlier run asked for the picture that goes behind it."""
        if not (isinstance(output, Picture) and output.style.picture) or output.backdrop:
            return output
        try:
            return replace(output, backdrop=(self.folder.backdrops / output.style.picture).read())
        except FileNotFoundError as error:
            raise PopoutError(
                f"{self.folder.backdrops} has lost the background of {output.own_folder}/. "
                "Run again with the options that made those files."
            ) from error

    @property
    def has_downloads(self) -> bool:
        """Whether the source seems to name web addresses."""
        return any(self.source.web_address(probe.origin) for probe in self.health_probes)


class Task:
    """One row of a shard. After `run`, `row` is the input's new row."""

    def __init__(self, job: Job, planned: dict[str, Any]) -> None:
        self.item = Input(*(planned[name] for name in Input._fields))
        self.expects_photo: bool = planned["expects_photo"]
        self.files = RowFiles(job.folder, planned["stored"], job.strays, planned["shares_name"])
        self.row: Row = {}
        self.is_lasting = True
        """False for a failure to add to a good row, which does not cost the row."""
        self.set_aside = False
        self._job, self._old = job, planned["stored"]
        self._is_done: bool = planned["unchanged"] and self._old["status"] == OK
        self._checks_all: bool = planned["files_changed"] or not self._is_done
        self._photo: bytes | None = None
        self._photo_checksum: str | None = None

    def run(self, read: Callable[[], bytes | None], process: _Process) -> None:
        """Store the files that the input lacks. A failed input keeps the files that it had."""
        job, item = self._job, self.item
        with storage_errors(f"write to {job.folder.root}"):
            try:
                values = self._update(read, process)
            except UnreadableImageError as error:
                self.set_aside = False
                values = self._stamp(status=FAILED, error=printable(str(error)))
        self.is_lasting = values["status"] == OK or not self._is_done
        logger.debug("%s: %s", one_line(item.path), values.get("error") or values["status"])
        self._photo = None  # The task is held until its row is stored.
        kept = {name: self._old[name] for name in ("products", "made_from")}
        self.row = (kept | values) | {
            "path": item.path,
            "key": item.key,
            "input_size": item.size,
            "input_version": item.version,
            "origin": shown_origin(item.origin),
            "origin_offset": item.offset,
            "files": self.files.as_column(),
            "checked": job.run,
            "replacing": False,
        }

    def _update(self, read: Callable[[], bytes | None], process: _Process) -> Row:
        mask = self._check_files()
        if self._needs_photo(mask) and not self._load_photo(read):
            return self._stamp(status=SKIPPED)
        self.set_aside = bool(self._edit) and self._is_new_photo()
        try:
            return self._make(process, None if self.set_aside else mask)
        except UnusableMaskError as error:
            if not self._edit:  # popout's own mask does not fit, so this is another photo.
                self.files.replaced = True
                return self._make(process, None)
            return self._despite_unusable(str(error), read, process)

    def _load_photo(self, read: Callable[[], bytes | None]) -> bool:
        """Read the input once, and tell whether it is an image."""
        if self._photo is None:
            with storage_errors(f"read {self._job.source}"):
                self._photo = read()
            self._photo_checksum = None if self._photo is None else checksum(self._photo)
        return self._photo is not None

    def _check_files(self) -> bytes | None:
        """Find out whose the row's files are now, and return its mask if there is one."""
        files = self.files
        mask = files.read(_MASK)
        for output in files.files.keys() - {_MASK} if self._checks_all else ():
            files.read(output)
        if mask is None and _MASK in self._job.outputs:
            mask = files.find_correction(self.item.path)
        return mask if mask is not None or self._old["corrected"] else self._old[MaskInRow.kind]

    @property
    def _edit(self) -> str | None:
        """The checksum of the user's mask, if there is one."""
        return file.edit if (file := self.files.files.get(_MASK)) else None

    def _is_new_photo(self) -> bool:
        """Tell whether the row's files were made from other bytes. Format 1 has only a size."""
        if self._photo is None or not (known := self._old["made_from"]):
            return False
        if known["checksum"]:
            return bool(known["checksum"] != self._photo_checksum)
        return bool(known["size"] != self.item.size)

    def _is_same_photo(self) -> bool:
        """Tell whether the old row is known to be of this photo."""
        old = self._old
        is_known = self._is_done or (old["status"] == OK and old["made_from"]["checksum"])
        return bool(is_known) and not (self.files.replaced or self._is_new_photo())

    def _second_weights(self) -> str | None:
        """Name the weights to which the old row goes on, if it is a doubtful one of this photo."""
        old, second = self._old, self._job.escalation
        if not second or self._edit or old["corrected"] or not self._is_same_photo():
            return None
        is_doubtful = old["confidence"] < second.below and old["weights"] != second.weights
        return second.weights if is_doubtful else None

    def _is_current(self, mask: bytes | None) -> bool:
        """Tell whether the old row, and so its files, are of this photo and of this mask."""
        old, recorded = self._old, self.files.recorded.get(_MASK)
        if not self._is_same_photo() or self._second_weights():
            return False
        if mask is None:  # The model would have to give the same mask again.
            return not old["corrected"] and old["weights"] in self._job.models
        return self._edit == (recorded and recorded.edit) and bool(self._edit) == old["corrected"]

    def _outputs(self, mask: bytes | None) -> tuple[Outputs, Outputs]:
        """List what the row should have, and which of those are missing or out of date.

        A file that is gone leaves the row, unless this run asks for it.
        """
        made = parse_outputs(self._old["products"]) | ({_MASK: Mask()} if self._edit else {})
        made = {name: it for name, it in made.items() if name in self.files.files or not it.folder}
        wanted, kept = made | self._job.outputs, made if self._is_current(mask) else {}
        if self.item.key != self._old["key"]:
            kept = {name: it for name, it in kept.items() if not it.has_template}
        return wanted, {name: it for name, it in wanted.items() if kept.get(name) != it}

    def _needs_photo(self, mask: bytes | None) -> bool:
        """Tell whether to read the input. A stored mask is enough for crop windows."""
        if not self._is_done or self.files.replaced or not (self._edit or self._is_current(mask)):
            return True
        lacking = self._outputs(mask)[1].values()
        # The photo's checksum will say whether a correction still fits it.
        unproven = self._edit and self.item.size and not self._old["made_from"]["checksum"]
        return bool(unproven) or any(mask is None or it.needs_pixels for it in lacking)

    def _make(self, process: _Process, mask: bytes | None, keeps_mask: bool = False) -> Row:
        """Make what the row lacks, from the mask if that still holds, or else from the model."""
        old, files, photo = self._old, self.files, self._photo
        corrected = mask is not None and bool(self._edit)
        wanted, lacking = self._outputs(mask)
        is_current = self._is_current(mask)
        if corrected or keeps_mask:
            lacking.pop(_MASK, None)
        if is_current and not lacking:
            same = variants(wanted) == json.loads(old["products"])
            return self._finish(old if same else self._stamp(old), wanted)
        if not (is_current or corrected):
            mask = None
        # Values in the row are cheap to make again, so only files are kept.
        outputs = {
            name: self._job.with_backdrop(it)
            for name, it in wanted.items()
            if name in lacking or not it.folder
        }
        size = None if photo is not None else (old["width"], old["height"])
        confidence = None if corrected else old["confidence"]
        weights = old["weights"] if is_current else self._second_weights()
        faces = old["faces"] if self._is_same_photo() else None
        row, contents = process(
            Request(photo or b"", self.item.name, outputs, mask, confidence, size, weights, faces)
        )

        if is_current:
            row["crops"] = CropWindow.as_stored(row["crops"], old["crops"] or [], lacking.values())
        if self.set_aside:
            files.set_aside(_MASK)
        before = parse_outputs(old["products"]) if files.recorded else {}
        for name, content in contents.items():
            renames = outputs[name].has_template or before.get(name, Mask()).has_template
            files.write(self.item.path, self.item.key, outputs[name], content, renames)
        row = self._stamp(row, status=OK, corrected=corrected)
        if mask is not None and old["status"] == OK:
            row |= {"model": old["model"], "weights": old["weights"]}
        return self._finish(row, wanted)

    def _despite_unusable(
        self, problem: str, read: Callable[[], bytes | None], process: _Process
    ) -> Row:
        """Leave a correction that cannot be used in place, and the row as it was if it holds."""
        old, files = self._old, self.files.files
        recorded = self.files.recorded.get(_MASK)
        is_old_photo = old["status"] == OK and not self.files.replaced
        files[_MASK] = files[_MASK]._replace(edit=recorded and recorded.edit)
        if is_old_photo and (old["corrected"] or not self._lacks_anything()):
            row = self._finish(old, parse_outputs(old["products"]))
        else:
            self._load_photo(read)
            row = self._make(process, None, keeps_mask=True)
        unusable = f"{files[_MASK].name}: {printable(problem)}"
        return row | {_MASK: old[_MASK] if is_old_photo else None, "unusable": unusable}

    def _lacks_anything(self) -> bool:
        made = parse_outputs(self._old["products"])
        return any(
            made.get(name) != it or (it.folder and name not in self.files.files)
            for name, it in self._job.outputs.items()
        )

    def _finish(self, row: Row, outputs: Outputs) -> Row:
        """Name the files in the row, and record what they were made from."""
        row = row | {"unusable": None, "made_from": self._old["made_from"]}
        files = self.files.files
        for name, output in (parse_outputs(self._old["products"]) | outputs).items():
            if output.folder:
                output.link(row, files[name].name if name in files and name in outputs else None)
        if self._photo is not None:
            row["made_from"] = {"size": self.item.size, "checksum": self._photo_checksum}
        outputs = {name: it for name, it in outputs.items() if name in files or not it.folder}
        return row | {"products": json.dumps(variants(outputs), sort_keys=True)}

    def _stamp(self, row: Row | None = None, **values: Any) -> Row:
        """Mark a row as this run's work."""
        model = self._job.model
        maker = {"model": model.name, "weights": model.config.sha256, "corrected": False}
        when = {"run": self._job.run, "finished_at": datetime.now(UTC)}
        return maker | (row or {}) | values | when
