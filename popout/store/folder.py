"""The folder that a run writes: its layout, its record, and who may continue it."""

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from popout.errors import PopoutError
from popout.models.registry import ModelFolder
from popout.pipelines.run.products import FOLDERS, file_name
from popout.sources.source import Source
from popout.storage.location import Location
from popout.storage.tables import read_table
from popout.store.journal import Journal
from popout.store.schema import SCHEMA, named_files

FORMAT = 1
"""The version of everything in OUT."""
RECORD, REPORT, STATE = "run.json", "report.html", ".state"
Record = dict[str, Any]

_MARKER = f"{STATE}/popout"
_OWN_FOLDERS = (*FOLDERS, "results", STATE)
_OWN_ENTRY = re.compile(
    rf"(?:^|(?<=/))(?=(?:{'|'.join(map(re.escape, _OWN_FOLDERS))})/|(?:run\.json|report\.html)$)"
)


@dataclass(frozen=True)
class Output:
    root: Location

    @property
    def journal(self) -> Journal:
        return Journal(self.root / "results", self.root / STATE, SCHEMA)

    @property
    def shards(self) -> Location:
        return self.root / STATE / "shards"

    @property
    def leases(self) -> Location:
        return self.root / STATE / "leases"

    @property
    def indexes(self) -> Location:
        return self.root / STATE / "indexes"

    def record(self) -> Record | None:
        """`run.json`, or None if no run has begun here."""
        file = self.root / RECORD
        if not file.exists():
            return None
        try:
            record: Record = file.read_json()
            newer = record["format"] > FORMAT or not record["popout"]
        except (ValueError, KeyError, TypeError) as error:
            raise PopoutError(f"{file} is not popout's. Choose another folder.") from error
        if newer:
            raise PopoutError(
                f"{self.root} was written by popout {record['popout']}. Upgrade popout to use it."
            )
        return record

    def existing_record(self) -> Record:
        if (record := self.record()) is None:
            raise PopoutError(
                f"{self.root} holds no run. Give the OUT of a `popout run SOURCE OUT`."
            )
        return record

    def store(self, record: Record) -> None:
        (self.root / RECORD).write_json(record, self.journal.scratch)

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
        """Whether a path below the source is inside this folder, or is any other run's output."""
        below = self.root.within(source.root)
        is_marked = functools.lru_cache(4096)(
            lambda folder: (source.root / (folder + _MARKER)).exists()
        )

        def is_output(path: str) -> bool:
            if below and path.startswith(below + "/"):
                return True
            return any(is_marked(path[: match.start()]) for match in _OWN_ENTRY.finditer(path))

        return is_output

    def files(self) -> Iterator[str]:
        """The masks, cut-outs and crops that are here."""
        for folder in FOLDERS:
            yield from (f"{folder}/{file.path}" for file in (self.root / folder).files())

    def clear(self, record: Record) -> None:
        """Remove what earlier runs wrote, and nothing else."""
        for rows in self.journal.rows():
            self.root.remove_files(named_files(rows)[0].to_pylist())
        # A run that was cut off may have stored files and not yet their rows.
        products = [
            product
            for product in record["settings"]["products"]
            if product.split()[0] + "s" in FOLDERS
        ]
        for shard in self.shards.files():
            self.root.remove_files(
                file_name(product, path, suffix)
                for path in read_table(self.shards / shard.path, ["path"])["path"].to_pylist()
                for product in products
                for suffix in ([".png", ".jpg"] if product.startswith("crop ") else [".png"])
            )
        self.journal.clear()
        (self.root / REPORT).remove()

    def tidy(self) -> None:
        """Remove the working files of a run that is over."""
        self.shards.remove_files()
        self.journal.scratch.remove_files()

    def check_continues(
        self, record: Record, source: Source, model: ModelFolder, *, moved: bool, mixed: bool
    ) -> None:
        if record["source"] != str(source) and not moved:
            raise PopoutError(
                f"{self.root} holds results of {record['source']}, and this run reads {source}.\n"
                "If the archive has moved, pass --source-moved. To start again, pass --overwrite."
            )
        if record["weights"] != model.weights and not mixed:
            raise PopoutError(
                f'{self.root} holds results of model "{record["model"]}" '
                f"(weights {record['weights'][:8]}), "
                f'and this run uses "{model.name}" (weights {model.weights[:8]}).\n'
                "To keep the old rows and go on with the new model, pass --keep-old-rows. "
                "To start again, pass --overwrite."
            )
