"""A list of paths or URLs."""

import itertools
import os
import posixpath
from collections.abc import Iterator, Sequence
from typing import Self

import pyarrow as pa

from popout.errors import PopoutError
from popout.ops import formats
from popout.sources import http, manifest_formats
from popout.sources.base import Input, ListingContext, Source
from popout.sources.columns import Columns
from popout.sources.parquet import Parquet
from popout.storage.location import File, Location, as_file, prefetch
from popout.storage.urls import hidden_identity, without_secrets

_TITLE_LINES = 5


class ManifestSource(Source):
    @classmethod
    def open(cls, place: Location, file: File | None, columns: Columns) -> Self | None:
        """Open a text file, or a Parquet file that has no image bytes."""
        suffix = formats.suffix(file.path) if file else None
        if suffix in Parquet.suffixes:
            with place.fs.open(place.path) as stream:
                try:
                    if Parquet(stream, place.name, columns).image_column:
                        return None
                except pa.ArrowInvalid as error:
                    raise PopoutError(f"{place} is not a whole Parquet file.") from error
        elif suffix not in manifest_formats.TEXT_SUFFIXES:
            return None
        return cls(place.parent.resolved(), columns, file)

    def inputs(self, context: ListingContext) -> Iterator[Input | None]:
        is_table = formats.suffix(self.place.name) in Parquet.suffixes
        parse = manifest_formats.parquet_entries if is_table else manifest_formats.text_entries
        with self.root.fs.open(self.place.path) as stream:
            entries = parse(stream, str(self), self.columns)
            inputs = prefetch(lambda entry: self.look_up(*entry), entries, ahead=1024)
            for item in itertools.islice(inputs, _TITLE_LINES):
                if not item.unavailable or item.key or manifest_formats.names_a_file(item.path):
                    yield item
                    break
                yield None  # A title: it neither looks like a file nor is one.
            yield from inputs

    def look_up(self, entry: str, key: str | None = None) -> Input:
        """Find an entry's size and version. A web address is not asked: it is its own version."""
        if "://" not in entry:
            entry = posixpath.normpath(entry.replace("\\", "/"))
        hidden = hidden_identity(entry) if "://" in entry else ""
        item = Input(without_secrets(entry), None, None, os.fsencode(entry), key=key)
        if http.is_web(entry):
            return item._replace(size=0, version=hidden, hidden_identity=hidden or None)
        try:
            details = (place := self._locate(entry)).details()
            if not details and place.is_dangling():
                return item._replace(unavailable="dangling")
        except PermissionError:
            return item._replace(unavailable="forbidden")
        except ValueError:
            details = None
        except PopoutError as error:
            return item._replace(unavailable="missing", problem=f"unsupported: {error}")
        if not details or details["type"] != "file":
            return item._replace(unavailable="missing", problem="not a file" if details else None)
        return item._replace(size=details["size"], version=as_file(entry, details).version)

    @property
    def is_local(self) -> bool:
        return False

    def read(self, origin: bytes, limit: int | None = None) -> bytes:
        entry = os.fsdecode(origin)
        return (
            http.download(entry, limit) if http.is_web(entry) else self._locate(entry).read(limit)
        )

    def needed_by_workers(self, sample: Sequence[Input] = ()) -> list[Location]:
        """List a few of the entries, since workers never read the manifest itself."""
        return [self._locate(os.fsdecode(item.origin)) for item in sample if item.size][:3]

    def _locate(self, entry: str) -> Location:
        is_absolute = entry.startswith("~/") or (self.root.is_local and os.path.isabs(entry))
        return Location.of(entry) if "://" in entry or is_absolute else self.root / entry
