"""The files of one row, and the rule that popout replaces or deletes only bytes that it wrote."""

import hashlib
import itertools
import logging
from typing import NamedTuple

from popout.outputs.base import EncodedFile, Output, Row
from popout.outputs.mask import Mask
from popout.outputs.registry import output_named
from popout.store import format1
from popout.store.folder import SET_ASIDE, OutputFolder

logger = logging.getLogger(__name__)


def checksum(data: bytes) -> str:
    """Hash bytes to the first 128 bits of their SHA-256, in hex."""
    return hashlib.sha256(data).hexdigest()[:32]


class StoredFile(NamedTuple):
    """An item of the column `files`."""

    output: str
    name: str
    checksum: str | None = None
    """Of the bytes that popout wrote here, if it is known to have written any."""
    edit: str | None = None
    """Of the user's bytes, if those are here instead."""
    size: int | None = None
    version: str | None = None
    """With `size`, it lets a listing say when to look at the file again."""


class Strays(NamedTuple):
    """What is known of the files in OUT that no row names."""

    exist: bool = True
    may_be_own: bool = False
    """A run was cut off or rows were lost, so one in the form of popout's encoder is popout's."""


class RowFiles:
    """Reads, writes and removes the files of one row. The checksum decides whose a file is.

    `shares_name` says that another input's path is the same once case is folded.
    """

    def __init__(
        self, folder: OutputFolder, row: Row, strays: Strays, shares_name: bool = False
    ) -> None:
        self._folder, self._row, self._strays, self._shares_name = folder, row, strays, shares_name
        self.recorded = {file["output"]: StoredFile(**file) for file in row["files"] or []}
        if row["files"] is None:
            named = format1.named_files(row).items()
            self.recorded = {output: StoredFile(output, name) for output, name in named}
        self.files = dict(self.recorded)
        """The files as they are now, by output."""
        self.replaced = False
        """A run that was cut off has rewritten a file, so the row no longer describes it."""
        self.diverted = 0
        """How many files took another name, because the user's own was in the way."""

    def read(self, output: str) -> bytes | None:
        """Read an output's file, and note whether it is popout's, the user's, or gone."""
        if not (file := self.files.pop(output, None)):
            return None
        if not (found := self._load(file.name)):
            return None
        data, file = found[0], file._replace(size=found[1], version=found[2])
        digest = checksum(data)
        if digest not in (file.checksum, file.edit):
            if self._is_unrecorded_own(file, data):
                self.replaced |= bool(self._row["replacing"])
                file = file._replace(checksum=digest)
            elif self._shares_name and self._row["files"] is None and Mask.has_own_form(data):
                self.files.clear()  # In format 1, the other input may have written them all.
                return None
        self.files[output] = file._replace(edit=None if digest == file.checksum else digest)
        return data

    def find_correction(self, path: str) -> bytes | None:
        """Look where the mask would go, and take a file of the user's there for a correction."""
        name = next(Mask().file_names(path, ".png", self._shares_name))
        if not self._may_exist or not (found := self._load(name)) or Mask.has_own_form(found[0]):
            return None
        self.files[Mask.kind] = StoredFile(Mask.kind, name, None, checksum(found[0]), *found[1:])
        return found[0]

    def write(
        self, path: str, key: str | None, output: Output, content: EncodedFile, renames: bool
    ) -> None:
        """Store an output under the first of its names that holds nothing of the user's.

        The name that its file has comes first, unless it `renames`.
        """
        self.read(output.name)
        old, digest = self.files.get(output.name), checksum(content.data)
        names = output.file_names(path, content.suffix, self._shares_name, key)
        if old and old.name.endswith(content.suffix) and not renames:
            names = itertools.chain([old.name], names)
        for attempt, name in enumerate(names):
            if old and name == old.name:
                is_free = old.edit in (None, digest)
            else:
                is_free = self._is_free(name, output, content.data)
            if is_free:
                self.diverted += attempt > 0
                break
            logger.debug("%s is not popout's, and is left as it is", name)
        place = self._folder.root / name
        version = place.write(content.data, self._folder.journal.scratch)
        if version is None and (listed := place.stat()):
            version = listed.version
        self.files[output.name] = StoredFile(
            output.name, name, digest, None, len(content.data), version
        )
        if old and old.name != name and not old.edit:
            (self._folder.root / old.name).remove()

    def set_aside(self, output: str) -> None:
        """Move the user's file to a folder that is named by its checksum."""
        data = self.read(output)
        if data is not None and (file := self.files[output]).edit:
            target = self._folder.root / f"{SET_ASIDE}/{checksum(data)[:16]}/{file.name}"
            target.write(data, self._folder.journal.scratch)
            (self._folder.root / self.files.pop(output).name).remove()
            logger.debug("moved %s to %s", file.name, target)

    def release(self) -> list[str]:
        """Forget the files that are popout's, and return their names for the caller to remove."""
        for output in list(self.files):
            self.read(output)
        own = [file for file in self.files.values() if not file.edit]
        return [self.files.pop(file.output).name for file in own]

    def as_column(self) -> list[Row]:
        return [file._asdict() for _, file in sorted(self.files.items())]

    @property
    def _may_exist(self) -> bool:
        """Whether to look before writing a new file. In a bucket that costs a request."""
        return self._strays.exist or self._folder.root.is_local

    def _is_free(self, name: str, output: Output, content: bytes) -> bool:
        if not (self._may_exist or output.has_template) or not (found := self._load(name)):
            return True
        may_be_own = self._strays.may_be_own or not self._strays.exist
        return found[0] == content or (may_be_own and output.has_own_form(found[0]))

    def _is_unrecorded_own(self, file: StoredFile, data: bytes) -> bool:
        """Tell whether popout wrote these bytes without their checksum reaching the row."""
        is_format1 = not (file.checksum or file.edit)
        if not (is_format1 or self._row["replacing"]):
            return False
        has_own_form = output_named(file.output).has_own_form(data)
        if self._row["replacing"] or file.output != Mask.kind:
            return has_own_form
        return format1.is_rows_mask(data, self._row, has_own_form)

    def _load(self, name: str) -> tuple[bytes, int | None, str | None] | None:
        """Read a file after its size and version, so that an edit in between is seen later."""
        place = self._folder.root / name
        if not (listed := place.stat()):
            return None
        try:
            return place.read(), listed.size, listed.version
        except (IsADirectoryError, FileNotFoundError):  # The user's folder, or a dangling link.
            return b"", listed.size, listed.version
