"""The folder that a run writes: its layout, its record, and who may continue it."""

import contextlib
import functools
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import msgspec

from popout.errors import PopoutError
from popout.ops import formats
from popout.outputs.registry import FOLDERS
from popout.sources.base import Source
from popout.storage.listing import Helpers
from popout.storage.location import File, Location
from popout.store.journal import Journal

FORMAT = 2
"""The version of everything in OUT."""
RECORD, REPORT, STATE, SET_ASIDE = "run.json", "report.html", ".state", "set-aside"

_MARKER = f"{STATE}/popout"
_OWN_FOLDERS = (*FOLDERS.values(), "results", STATE, SET_ASIDE)
_OWN_ENTRY = re.compile(
    rf"(?:^|(?<=/))(?=(?:{'|'.join(map(re.escape, _OWN_FOLDERS))})/|(?:run\.json|report\.html)$)"
)


class Settings(msgspec.Struct):
    products: dict[str, str]
    column: str | None
    key_column: str | None
    name_column: str | None = None
    """The key column of the first run, which goes on naming the images in Parquet files."""
    member: str | None = None


class PastRun(msgspec.Struct):
    started: str
    images: int
    seconds: float


class RunRecord(msgspec.Struct):
    """`run.json`: the latest run in a folder, and the rates of those that finished."""

    format: int
    popout: str
    source: str
    model: str
    weights: str
    settings: Settings
    run: int
    started: str
    finished: str | None
    tasks: int
    history: list[PastRun]
    foreign_files: bool = False
    """The run found files in the outputs' folders that no run can have left there."""
    own_model: bool = False
    """The model is the user's, whatever its name."""


@dataclass(frozen=True)
class OutputFolder:
    root: Location

    @property
    def journal(self) -> Journal:
        return Journal(self.root / "results", self.root / STATE)

    @property
    def shards(self) -> Location:
        return self.root / STATE / "shards"

    @property
    def leases(self) -> Location:
        return self.root / STATE / "leases"

    @property
    def indexes(self) -> Location:
        return self.root / STATE / "indexes"

    @property
    def backdrops(self) -> Location:
        """Pictures that go behind cut-outs, by checksum. A later run may have to use one again."""
        return self.root / STATE / "backdrops"

    def record(self) -> RunRecord | None:
        """Read `run.json`, or its copy if it is lost. None means that no run has begun here."""
        for file in (self.root / RECORD, self.root / STATE / RECORD):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                if data := file.read():
                    return _parse_record(data, file)
        return None

    def required_record(self) -> RunRecord:
        if (record := self.record()) is None:
            raise PopoutError(
                f"{self.root} holds no run. Give the OUT of a `popout run SOURCE OUT`."
            )
        return record

    def store(self, record: RunRecord) -> None:
        for folder in (self.root, self.root / STATE):
            (folder / RECORD).write_json(msgspec.to_builtins(record), self.journal.scratch)

    def prepare(self, source: Source) -> None:
        """Mark the folder as popout's, unless writing here would mix outputs with the inputs."""
        if (details := self.root.details()) and details["type"] != "directory":
            raise PopoutError(f"{self.root} is a file. OUT must be a folder.")
        inside = source.root.within(self.root)
        if inside is not None and (
            inside.split("/")[0] in _OWN_FOLDERS or not (inside or source.file)
        ):
            raise PopoutError(
                f"writing into {self.root} would mix results and images. Choose another folder."
            )
        self.record()
        if not (marker := self.root / _MARKER).exists():
            marker.write(b"Later runs do not read this folder as input.\n", self.journal.scratch)

    def filter_for(self, source: Source) -> Callable[[str], bool]:
        """Make the test of whether a path below the source is this or another run's output."""
        below = self.root.within(source.root)
        is_marked = functools.lru_cache(4096)(
            lambda folder: (source.root / (folder + _MARKER)).exists()
        )

        def is_output(path: str) -> bool:
            if below and path.startswith(below + "/"):
                return True
            return any(is_marked(path[: match.start()]) for match in _OWN_ENTRY.finditer(path))

        return is_output

    def files(self, helpers: Helpers | None = None) -> Iterator[File]:
        """List the files in the outputs' folders."""
        for folder in FOLDERS.values():
            for file in (self.root / folder).files(helpers=helpers):
                if not formats.is_clutter(file.path):
                    yield file._replace(path=f"{folder}/{file.path}")

    def tidy(self) -> None:
        """Remove the working files of a run that is over."""
        self.shards.remove_files()
        self.journal.scratch.remove_files()


def _parse_record(data: bytes, file: Location) -> RunRecord:
    try:
        fields = json.loads(data)
        if fields["format"] > FORMAT:
            raise PopoutError(
                f"{file} was written by popout {fields['popout']}. Upgrade popout to use it."
            )
        if fields["format"] == 1:
            fields["settings"]["name_column"] = fields["settings"]["key_column"]
        return msgspec.convert(fields, RunRecord)
    except (ValueError, KeyError, TypeError) as error:
        raise PopoutError(
            f"{file} is not popout's. Choose another folder, or delete it if it is damaged."
        ) from error
