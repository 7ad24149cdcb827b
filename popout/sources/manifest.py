"""A list of paths or URLs."""

import contextlib
import itertools
import os
import posixpath
import stat
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Self
from urllib.parse import urljoin, urlsplit

import pyarrow as pa

from popout.errors import PopoutError
from popout.sources import manifest_formats
from popout.sources.base import HostError, Input, ListingContext, Source, Unavailable, own_fault
from popout.sources.columns import Columns
from popout.sources.manifest_formats import DamagedEntry
from popout.sources.parquet import Parquet
from popout.sources.text_lists import Entry, names_a_file
from popout.storage.addresses import ForbiddenAddressError, check_addresses, resolve
from popout.storage.location import File, Location, as_file, local_file, prefetch
from popout.storage.urls import hidden_identity, is_web, without_query, without_secrets

_TITLE_LINES = 5
_BATCH = 1024
_PATIENCE_S = 0.1
_ON_A_HOST = ("ftp", "sftp", "ssh", "smb", "hdfs", "webhdfs")
"""Protocols whose URLs each name a server, which may be as dead as a web site."""
_REMOTE = (*_ON_A_HOST, "s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "adl", "hf", "oci", "oss")
"""What a remote list may name, with the web. Other protocols read this machine's files."""


class ManifestSource(Source):
    @classmethod
    def open(cls, place: Location, file: File | None, columns: Columns) -> Self | None:
        """Open a list, or a Parquet file that has no image bytes."""
        name = without_query(place.path)
        if not (file and manifest_formats.is_manifest(name)):
            return None
        if name.lower().endswith(Parquet.suffixes):
            with place.open() as stream:
                try:
                    if Parquet(stream, str(place), columns).image_column:
                        return None
                except pa.ArrowInvalid as error:
                    raise PopoutError(f"{place} is not a whole Parquet file.") from error
        is_public = is_web(place.path)
        if is_public:
            with contextlib.suppress(OSError):  # Then only a proxy knows the host.
                is_public = check_addresses(resolve(urlsplit(place.path).hostname or ""), False)
        return cls(place.parent.resolved(), columns, file, is_public)

    def inputs(self, context: ListingContext) -> Iterator[Input | None]:
        entries = manifest_formats.entries(self.place, self.columns)
        inputs = itertools.chain.from_iterable(self._looked_up(self._batches(entries)))
        for item in itertools.islice(inputs, _TITLE_LINES):
            is_absent = item.unavailable == "missing" or (is_web(self.root.path) and not item.size)
            if not is_absent or item.key or names_a_file(item.path):
                yield item
                break
            yield None  # A title: it neither looks like a file nor is one.
        yield from inputs

    def look_up(self, entry: str, key: str | None = None) -> Input:
        """Find an entry's size and version. A web address is not asked: it is its own version."""
        is_url = "://" in entry
        if not is_url:
            entry = posixpath.normpath(entry.replace("\\", "/"))
        path, origin = without_secrets(entry), os.fsencode(entry)
        if url := self._web_address(entry):
            hidden = hidden_identity(url)
            return Input(path, 0, hidden, origin, None, key, hidden_identity=hidden or None)
        try:
            if file := self._stat(entry):
                return Input(path, file.size, file.version, origin, None, key)
            why: tuple[Unavailable, str | None] = "missing", "not a file"
        except Exception as error:
            why = self._why_unavailable(entry, error)
        return Input(path, None, None, origin, None, key, False, *why)

    def _why_unavailable(self, entry: str, error: Exception) -> tuple[Unavailable, str | None]:
        """Give an entry's state and problem. Raises the error again unless it is the entry's."""
        match error:
            case HostError():
                return "forbidden", str(error)
            case PopoutError():
                return "missing", f"unsupported: {error}"
            case PermissionError():
                return "forbidden", None
            case FileNotFoundError() | NotADirectoryError():
                return "dangling" if self._locate(entry).is_dangling() else "missing", None
        if not (problem := own_fault(error)):
            raise error
        return "missing" if problem.startswith("missing") else "forbidden", problem

    @property
    def is_local(self) -> bool:
        return False

    def web_address(self, origin: bytes) -> str | None:
        return self._web_address(os.fsdecode(origin))

    def read(self, origin: bytes, limit: int | None = None) -> bytes:
        with self._reaching(entry := os.fsdecode(origin)):
            return self._locate(entry).read(limit)

    def needed_by_workers(self, sample: Sequence[Input] = ()) -> list[Location]:
        """List a few of the entries, since workers never read the manifest itself."""
        entries = [os.fsdecode(item.origin) for item in sample if item.size]
        return [self._locate(it) for it in entries if _protocol(it) not in _ON_A_HOST][:3]

    def _batches(
        self, entries: Iterable[Entry | DamagedEntry]
    ) -> Iterator[list[Entry | DamagedEntry]]:
        """Group entries for the threads. One that takes a request ends its group."""
        batch, is_stored_afar = [], not (self.root.is_local or is_web(self.root.path))
        for entry in entries:
            batch.append(entry)
            is_slow = not is_web(entry[0]) if "://" in entry[0] else is_stored_afar
            if is_slow or len(batch) == _BATCH:
                yield batch
                batch = []
        yield batch

    def _looked_up(self, batches: Iterator[list[Entry | DamagedEntry]]) -> Iterator[list[Input]]:
        """Look entries up, on threads once that proves to be mostly waiting.

        On a local disk it is not, and threads would take three times as long.
        """
        waited = worked = 0.0
        for batch in batches:
            clock, processor = time.perf_counter(), time.thread_time()
            found = self._look_up_all(batch)
            worked += (spent := time.thread_time() - processor)
            waited += time.perf_counter() - clock - spent
            yield found
            if waited > 2 * worked + _PATIENCE_S:
                break
        yield from prefetch(self._look_up_all, batches)

    def _look_up_all(self, entries: list[Entry | DamagedEntry]) -> list[Input]:
        return [
            Input(it.place, None, None, b"", unavailable="unlisted", problem=it.problem)
            if isinstance(it, DamagedEntry)
            else self.look_up(*it)
            for it in entries
        ]

    def _web_address(self, entry: str) -> str | None:
        if "://" in entry:
            return entry if is_web(entry) else None
        if not is_web(self.root.path):
            return None
        try:
            return urljoin(f"{self.root.path}/", entry if entry[0] == "/" else f"./{entry}")
        except ValueError:  # It fails again as it is asked for.
            return f"http:{entry}"

    def _stat(self, entry: str) -> File | None:
        """Look up a file, or return None if something else is there."""
        if self.root.is_local and "://" not in entry and not entry.startswith("~/"):
            # There may be millions, and fsspec takes ten times as long as the system does.
            status = os.stat(entry if entry[0] == "/" else f"{self.root.path}/{entry}")
            return local_file(entry, status) if stat.S_ISREG(status.st_mode) else None
        with self._reaching(entry):
            details = self._locate(entry).info()
        return as_file(entry, details) if details["type"] == "file" else None

    def _locate(self, entry: str) -> Location:
        is_absolute = self.root.is_local and (entry.startswith("~/") or os.path.isabs(entry))
        return self.root.named(entry) if "://" in entry or is_absolute else self.root / entry

    @contextlib.contextmanager
    def _reaching(self, entry: str) -> Iterator[None]:
        """Refuse what this list may not name, and take a server's failure for the entry's own."""
        protocol = _protocol(entry)
        # fsspec takes `::` for a chain of protocols, of which any may be local.
        is_chain = bool(protocol) and "::" in entry and protocol not in ("s3", "s3a")
        if not self.root.is_local and (is_chain or protocol not in ("", *_REMOTE)):
            raise HostError("forbidden: a remote list may name only remote things")
        if protocol not in _ON_A_HOST:
            yield
            return
        try:
            check_addresses(resolve(urlsplit(entry).hostname or ""), self.is_public)
            yield
        except ForbiddenAddressError as error:
            raise HostError(f"forbidden: {error}") from error
        except FileNotFoundError as error:
            raise HostError("missing") from error
        except PopoutError:
            raise
        except Exception as error:  # Each protocol's library has errors of its own.
            cause = without_secrets(getattr(error, "strerror", None) or str(error))
            raise HostError(f"unreachable: {cause or type(error).__name__}") from error


def _protocol(entry: str) -> str:
    protocol, is_url, _ = entry.partition("://")
    return (protocol or "?") if is_url else ""
