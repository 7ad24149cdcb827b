"""What SOURCE is, and the inputs that it holds."""

import functools
import glob
import hashlib
import itertools
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa
from fsspec.utils import glob_translate

from popout.errors import PopoutError
from popout.ops import formats
from popout.sources import manifest as manifests
from popout.sources.columns import Columns
from popout.sources.containers import Member, Parquet, container_type, is_damage
from popout.sources.inputs import UNLISTED, Input, printable
from popout.storage.location import (
    FORBIDDEN,
    UNREADABLE,
    File,
    Location,
    Url,
    as_file,
    concurrently,
)
from popout.storage.urls import without_secrets

Spread = Callable[[Callable[[File], object], list[File]], object]

_TITLE_LINES = 5
_RANGE = re.compile(r"\{(\d+)\.\.(\d+)\}")


@dataclass(frozen=True)
class Source:
    """A folder, a pattern below a folder, or one file: an image, a container or a manifest."""

    root: Location
    columns: Columns
    file: File | None = None
    pattern: str | None = None

    @classmethod
    def of(cls, url: Url, columns: Columns) -> "Source":
        """A name is a pattern only if nothing has that very name."""
        place = Location.of(url)
        if details := place.details():
            if details["type"] == "directory":
                return cls(place.resolved(), columns)
            return cls(place.parent.resolved(), columns, as_file(place.name, details))
        root = place
        while glob.has_magic(root.path) or _RANGE.search(root.path):
            root = root.parent
            if root.path and root.exists():
                pattern = place.path[len(root.path) :].lstrip("/")
                return cls(root.resolved(), columns, pattern=pattern)
        raise PopoutError(f"{place} does not exist.")

    def __str__(self) -> str:
        name = self.file.path if self.file else self.pattern
        return printable(str(self.root / name if name else self.root))

    def locate(self, origin: bytes) -> Location:
        name = os.fsdecode(origin)
        if self.is_manifest and (
            "://" in name or name.startswith("~/") or (self.root.is_local and os.path.isabs(name))
        ):
            return Location.of(name)
        return self.root / name

    @functools.cached_property
    def is_manifest(self) -> bool:
        if self.file and container_type(self.file.path) is Parquet:
            with self.root.fs.open((self.root / self.file.path).path) as stream:
                try:
                    return Parquet(stream, self.file.path, self.columns).image_column is None
                except pa.ArrowInvalid as error:
                    raise PopoutError(f"{self} is not a whole Parquet file.") from error
        return self.file is not None and formats.suffix(self.file.path) in manifests.TEXT_SUFFIXES

    def inputs(
        self, indexes: Location, is_output: Callable[[str], bool], spread: Spread | None = None
    ) -> Iterator[Input | None]:
        """Every input, and None for each file that is passed over.

        `indexes` keeps each container's list of members, so an unchanged one is listed only once.
        That reads all of it, so on a cluster `spread` hands the new ones to the workers.
        """
        if self.is_manifest:
            yield from self._listed()
            return
        if self.file and not container_type(self.name_of(self.file.path)):
            yield Input(self.name_of(self.file.path), *self.file[1:], os.fsencode(self.file.path))
            return
        containers = []
        for file in [self.file] if self.file else self._files():
            if is_output(file.path):
                continue
            if file.path.endswith("/"):
                yield _unlisted(
                    printable(file.path), file, "forbidden: the folder cannot be listed"
                )
            elif formats.is_clutter(file.path) or formats.is_sidecar(file.path, file.size):
                yield None
            elif container_type(self.name_of(file.path)):
                containers.append(file)
            else:
                doubtful = formats.suffix(file.path) not in formats.IMAGE_SUFFIXES
                yield Input(
                    printable(file.path),
                    file.size,
                    file.version,
                    os.fsencode(file.path),
                    doubtful=doubtful,
                )
        if spread:
            known = {file.path for file in indexes.files()}
            new = [
                file for file in containers if file.version and self._index_name(file) not in known
            ]
            spread(lambda file: self._index(file, indexes)[1], new)
        for inputs in concurrently(lambda file: self._members(file, indexes), containers, ahead=4):
            yield from inputs

    def name_of(self, path: str) -> str:
        """A file's name, without the query that a URL may end in."""
        return printable(path.partition("?")[0] if "://" in self.root.path else path)

    def _files(self) -> Iterator[File]:
        if self.pattern is None:
            return self.root.files()
        expression = re.compile("|".join(map(glob_translate, _expand_ranges(self.pattern))))
        files = self.root.files(recursive="/" in self.pattern or "**" in self.pattern)
        return (file for file in files if expression.match(file.path))

    def _members(self, file: File, indexes: Location) -> list[Input | None]:
        members, problem = self._index(file, indexes)
        prefix = "" if self.file else printable(file.path) + "/"
        inputs: list[Input | None] = []
        for name, size, checksum, offset, key, is_image in members:
            if (
                is_image is False
                or (not is_image and formats.is_sidecar(name, size))
                or formats.is_clutter(name)
            ):
                inputs.append(None)
            else:
                doubtful = not is_image and formats.suffix(name) not in formats.IMAGE_SUFFIXES
                origin, key = os.fsencode(file.path), key and printable(key)
                inputs.append(
                    Input(
                        prefix + printable(name),
                        size,
                        f"{checksum:08x}",
                        origin,
                        offset,
                        key,
                        doubtful,
                    )
                )
        if problem:
            inputs.append(_unlisted(self.name_of(file.path), file, problem))
        return inputs or [None]

    def _index_name(self, file: File) -> str:
        identity = repr((str(self.root), *file, self.columns.image, self.columns.key))
        return f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.json"

    def _index(self, file: File, indexes: Location) -> tuple[list[Member], str | None]:
        index = indexes / self._index_name(file)
        if file.version and index.exists():
            return [Member(*member) for member in index.read_json()], None
        members: list[Member] = []
        kind = container_type(self.name_of(file.path))
        assert kind is not None
        try:
            with self.root.fs.open((self.root / file.path).path) as stream:
                members.extend(kind(stream, self.name_of(file.path), self.columns).members())
        except (FileNotFoundError, PermissionError) as error:
            return members, access_cause(error)
        except Exception as error:
            if not is_damage(error):
                raise
            return members, damage_cause(error)
        index.write_json(members)
        return members, None

    def _listed(self) -> Iterator[Input | None]:
        assert self.file is not None
        parse = (
            manifests.parquet_entries if container_type(self.file.path) else manifests.text_entries
        )
        with self.root.fs.open((self.root / self.file.path).path) as stream:
            entries = parse(stream, str(self), self.columns)
            inputs = concurrently(self._entry, entries, ahead=1024)
            for item in itertools.islice(inputs, _TITLE_LINES):
                if item.size != UNREADABLE or item.key or manifests.names_a_file(item.path):
                    yield item
                    break
                yield None  # A title: it neither looks like a file nor is one.
            yield from inputs

    def _entry(self, listed: manifests.Entry) -> Input:
        """A web address is its own identity. Anything else is asked for its size and version."""
        entry, key = listed
        if "://" not in entry:
            entry = posixpath.normpath(entry.replace("\\", "/"))
        known = Input(without_secrets(entry), UNREADABLE, "", entry.encode(), key=key)
        if is_web(known.origin):
            return known._replace(size=0)
        try:
            details = self.locate(known.origin).details()
        except PermissionError:
            return known._replace(version=FORBIDDEN)
        except ValueError:
            return known
        except PopoutError as error:
            return known._replace(problem=f"unsupported: {error}")
        if details and details["type"] != "file":
            return known._replace(problem="not a file")
        return (
            known._replace(size=details["size"], version=as_file(entry, details).version)
            if details
            else known
        )


def is_web(origin: bytes) -> bool:
    return origin[:8].lower().startswith((b"http://", b"https://"))


def access_cause(error: OSError) -> str:
    """Why one object cannot be had, in the words of a failed row."""
    if not isinstance(error, PermissionError):
        return "missing"
    if "InvalidObjectState" in str(error.__cause__):
        return "archived: restore it from cold storage, then pass --retry-failed"
    return "forbidden"


def damage_cause(error: Exception) -> str:
    return "damaged archive: " + (str(error).partition("\n")[0].rstrip(":") or "it is cut short")


def _unlisted(path: str, file: File, problem: str) -> Input:
    return Input(path, file.size, UNLISTED, os.fsencode(file.path), problem=problem)


def _expand_ranges(pattern: str) -> list[str]:
    """WebDataset's notation: `{08..10}.tar` is `08.tar`, `09.tar` and `10.tar`."""
    if not (match := _RANGE.search(pattern)):
        return [pattern]
    numbers = range(int(match[1]), int(match[2]) + 1)
    rests = _expand_ranges(pattern[match.end() :])
    return [
        f"{pattern[: match.start()]}{number:0{len(match[1])}}{rest}"
        for number in numbers
        for rest in rests
    ]
