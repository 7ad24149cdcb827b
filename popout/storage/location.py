"""Files and folders on a disk, in object storage, or behind any other fsspec URL."""

import contextlib
import dataclasses
import errno
import io
import json
import os
import posixpath
import tempfile
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from typing import IO, Any, Literal, NamedTuple

import fsspec
from fsspec.implementations.local import LocalFileSystem, make_path_posix

from popout.errors import PopoutError, StorageError, temporary_space
from popout.storage.addresses import ForbiddenAddressError
from popout.storage.listing import Helpers, list_objects
from popout.storage.options import NO_OPTIONS, GivenOptions, StorageOptions
from popout.storage.ranged import RangedFile
from popout.storage.stores.base import ObjectStore, Query
from popout.storage.stores.registry import open_store, store_type
from popout.storage.urls import USER_AGENT, is_web, without_query, without_secrets

Url = str | os.PathLike[str]

REQUESTS = 16
"""How many requests one process keeps in flight."""


class File(NamedTuple):
    """A listed file. It has changed when its size or version has."""

    path: str
    """A folder that cannot be listed ends in a slash."""
    size: int | None
    version: str | None
    unavailable: Literal["forbidden", "dangling"] | None = None
    """Why it cannot be looked at: it is out of reach, or a link that leads nowhere."""
    problem: str | None = None
    """What keeps it out of reach, if that is not a want of permission."""


def _unfenced() -> None:
    pass


@dataclass(frozen=True)
class Location:
    """A path on a file system. Names are taken literally: nothing here expands a pattern."""

    system: fsspec.AbstractFileSystem | ObjectStore
    path: str
    options: StorageOptions = field(default=NO_OPTIONS, compare=False)
    fence: Callable[[], None] = field(default=_unfenced, compare=False, repr=False)
    """Is called before each attempt to change anything, and raises if that is no longer ours."""

    @classmethod
    def of(
        cls, url: Url, options: GivenOptions | StorageOptions = None, user_agent: str = USER_AGENT
    ) -> "Location":
        """Open a path or URL. The options of one outside object storage are for what it lists."""
        place = cls._opened(os.fspath(url), StorageOptions.parse(options), user_agent)
        if (store := place.store) and (unread := place.options.given - set(store.takes)):
            raise PopoutError(
                f"{place} takes no storage option {min(unread)}, only {', '.join(store.takes)}."
            )
        return place

    @classmethod
    def _opened(cls, url: str, options: StorageOptions, user_agent: str) -> "Location":
        protocol, is_url, rest = url.partition("://")
        if not url:
            raise PopoutError("a path is empty.")
        if not is_url or protocol == "file":
            return cls(LocalFileSystem(), posixpath.normpath(make_path_posix(rest or url)), options)
        if kind := store_type(protocol):
            return cls(*open_store(kind, rest, options), options)
        if is_web(url):
            from popout.storage.web import open_session

            client = {"get_client": open_session, "client_kwargs": {"user_agent": user_agent}}
            path = url if "?" in url else url.rstrip("/")
            return cls(fsspec.filesystem("http", **client), path, options)
        try:
            fs, path = fsspec.url_to_fs(url)
        except (ImportError, ValueError) as error:
            raise PopoutError(f"cannot open {protocol}:// URLs: {error}") from error
        return cls(fs, path.rstrip("/"), options)

    def named(self, url: str) -> "Location":
        """Open what a list in this place names. A store's options stay within its kind."""
        shares = not self.store or type(self.store) is store_type(url.partition("://")[0])
        return self._opened(url, self.options if shares else NO_OPTIONS, USER_AGENT)

    def fenced(self, fence: Callable[[], None]) -> "Location":
        """Give this place a fence, for this process alone."""
        return dataclasses.replace(self, fence=fence)

    def __reduce__(self) -> tuple[Any, ...]:
        return Location, (self.system, self.path, self.options)

    def _at(self, path: str) -> "Location":
        return Location(self.system, path, self.options, self.fence)

    def __truediv__(self, name: str) -> "Location":
        return self._at(f"{self.path.rstrip('/')}/{name}")

    def __str__(self) -> str:
        if store := self.store:
            return f"{store.protocol}://{self.path}"
        return self.path if self.is_local else without_secrets(self.fs.unstrip_protocol(self.path))

    @property
    def store(self) -> ObjectStore | None:
        return self.system if isinstance(self.system, ObjectStore) else None

    @property
    def fs(self) -> fsspec.AbstractFileSystem:
        return store.fs if (store := self.store) else self.system

    @property
    def is_local(self) -> bool:
        return isinstance(self.system, LocalFileSystem)

    @property
    def name(self) -> str:
        bare = without_query(self.path)  # A query may have slashes.
        return posixpath.basename(bare) + self.path[len(bare) :]

    @property
    def parent(self) -> "Location":
        return self._at(posixpath.dirname(without_query(self.path)))

    def resolved(self) -> "Location":
        """Spell the same place without links."""
        return self._at(os.path.realpath(self.path)) if self.is_local else self

    def within(self, folder: "Location") -> str | None:
        """Find this place's path below `folder`: empty if they are one, None if it is elsewhere."""
        servers = {(it.options.endpoint, it.options.account) for it in (self, folder) if it.store}
        if len(servers) > 1:
            return None
        inner, outer = (str(place.resolved()).rstrip("/") + "/" for place in (self, folder))
        return inner.removeprefix(outer).rstrip("/") if inner.startswith(outer) else None

    def info(self) -> dict[str, Any]:
        """Describe what is here in fsspec's terms. Raises if nothing is."""
        if not (store := self.store):
            return dict(self.fs.info(self.resolved().path))
        if not (found := store.find(self.path)):
            return {"type": "directory", "size": 0}
        return {"type": "file", "size": found.size, "etag": found.version}

    def details(self) -> dict[str, Any] | None:
        """Return `info`, or None if nothing is here."""
        try:
            return self.info()
        except (FileNotFoundError, NotADirectoryError) as error:
            cause = error.__cause__  # Over HTTP, fsspec takes every failure for a missing file.
            if is_web(self.path) and cause and getattr(cause, "status", None) not in (404, 410):
                raise OSError(str(cause) or type(cause).__name__) from cause
            return None

    def exists(self) -> bool:
        return self.details() is not None

    def stat(self) -> File | None:
        """Look up what a listing would say of this file, or return None if nothing is here."""
        if not self.is_local:
            return as_file(self.name, details) if (details := self.details()) else None
        if not os.path.lexists(self.path):
            return None
        try:
            return local_file(self.name, os.stat(self.path))
        except FileNotFoundError:
            return File(self.name, None, None, "dangling")

    def is_dangling(self) -> bool:
        """Tell whether this path is, or goes through, a link that leads nowhere."""
        path = self.path
        while self.is_local and not os.path.lexists(path):
            path = posixpath.dirname(path)
        return self.is_local and not os.path.exists(path)

    def read(self, limit: int | None = None) -> bytes:
        """Read the file, or its first `limit` bytes."""
        if store := self.store:
            try:
                return store.ask(self.path, lambda: store.read(self.path, 0, limit))
            except PermissionError:
                store.find(self.path)  # A policy may refuse a key because it is missing.
                raise
        if not self.is_local:
            return bytes(self.fs.cat_file(self.path, end=limit))
        with open(self.path, "rb", buffering=0) as file:
            return file.read(limit or -1)

    def open(self, **settings: Any) -> IO[bytes]:
        """Open the file to read parts of it. `settings` are fsspec's."""
        if not (store := self.store):
            file: IO[bytes] = self.fs.open(self.path, **settings)
            return file
        return io.BufferedReader(RangedFile(store, self.path, self.info()["size"]))

    def read_json(self) -> Any:
        return json.loads(self.read())

    def write(self, data: bytes, scratch: "Location | None" = None) -> str | None:
        """Store the whole file or none of it. Returns its version, if that comes at no cost.

        An object store does that by itself. On a disk the bytes are first made durable under
        another name, in `scratch` or else beside the file.
        """
        if store := self.store:
            return self._change(lambda: store.write(self.path, data))
        if not self.is_local:
            self.fs.makedirs(self.parent.path, exist_ok=True)
            self._change(lambda: self.fs.pipe_file(self.path, data))
            return None
        partial = (scratch or self.parent) / f".{uuid.uuid4().hex}.partial"
        for folder in (self.parent.path, partial.parent.path):
            if not os.path.isdir(folder):
                os.makedirs(folder, exist_ok=True)
        try:
            with open(partial.path, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
                version = local_file(self.name, os.fstat(file.fileno())).version
            self.fence()
            os.replace(partial.path, self.path)
        except BaseException:
            partial.fenced(_unfenced).remove()
            raise
        return version

    @contextlib.contextmanager
    def streamed(self) -> Iterator[IO[bytes]]:
        """Open a file to be written piece by piece. It appears whole, or not at all."""
        if store := self.store:  # From a file, the upload can start again after an outage.
            with temporary_space():
                spool = tempfile.NamedTemporaryFile()  # noqa: SIM115
            with spool:
                yield spool
                spool.flush()
                self._change(lambda: store.upload(self.path, spool.name))
            return
        self.fs.makedirs(self.parent.path, exist_ok=True)
        if self.is_local:
            partial = self.parent / f".{uuid.uuid4().hex}.partial"
            try:
                with open(partial.path, "wb") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                os.replace(partial.path, self.path)
            finally:
                partial.remove()
            return
        upload = self.fs.open(self.path, "wb", autocommit=False)
        try:
            with upload:
                yield upload
        except BaseException:
            upload.discard()
            raise
        upload.commit()

    def write_json(self, value: Any, scratch: "Location | None" = None) -> None:
        self.write(json.dumps(value, indent=2).encode() + b"\n", scratch)

    def remove(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._change(lambda: (self.store.remove if self.store else self.fs.rm_file)(self.path))

    def _change[Result](self, request: Callable[[], Result]) -> Result:
        def attempt() -> Result:
            self.fence()
            return request()

        return store.ask(self.path, attempt) if (store := self.store) else attempt()

    def remove_files(self, names: Iterable[str] | None = None) -> None:
        """Remove these files of this folder, or all of them, and the folders that become empty."""
        folders = set()

        def remove(name: str) -> None:
            (self / name).remove()
            while self.is_local and (name := posixpath.dirname(name)):
                folders.add(name)

        for _ in prefetch(remove, [file.path for file in self.files()] if names is None else names):
            pass
        for folder in sorted(folders, reverse=True):
            with contextlib.suppress(OSError):
                os.rmdir((self / folder).path)

    def files(self, recursive: bool = True, helpers: Helpers | None = None) -> Iterator[File]:
        """List every file below this folder, by its relative path. A missing folder has none."""
        if store := self.store:
            query = Query(f"{self.path}/", recursive=recursive)
            for path, size, version in list_objects(store, query, helpers):
                if not path.endswith("/"):
                    yield File(path[len(query.prefix) :], size, version)
        elif not self.exists():
            return
        elif self.is_local:
            yield from _walk(self.path, recursive)
        else:
            for path, details in self.fs.find(
                self.path, None if recursive else 1, detail=True
            ).items():
                if details["type"] == "file" and not path.endswith("/") and path != self.path:
                    yield as_file(path[len(self.path) :].lstrip("/"), details)


def as_file(path: str, details: dict[str, Any]) -> File:
    """Describe a file from fsspec's details, with its ETag or modification time as the version."""
    names = ("ETag", "etag", "mtime", "LastModified", "last_modified", "updated", "created")
    version = next(
        (str(details[name]).strip('"') for name in names if details.get(name) is not None), ""
    )
    return File(path, details["size"] or 0, version)


def local_file(path: str, status: os.stat_result) -> File:
    return File(path, status.st_size, str(status.st_mtime))


def _walk(root: str, recursive: bool) -> Iterator[File]:
    """Walk a folder. Unlike fsspec, this streams, follows links, and reports what it cannot see."""
    waiting: list[tuple[str, tuple[object, ...]]] = [("", ())]
    while waiting:
        prefix, ancestors = waiting.pop()
        try:
            status = os.stat(f"{root}/{prefix}")
            if (identity := (status.st_dev, status.st_ino)) in ancestors and status.st_ino:
                continue
            lineage, entries = (*ancestors, identity), os.scandir(f"{root}/{prefix}")
        except OSError as error:
            if not prefix:
                raise
            yield from _out_of_reach(prefix, error, is_link=False)
            continue
        with entries:
            for entry in entries:
                path = prefix + entry.name
                try:
                    if entry.is_dir():
                        waiting += [(f"{path}/", lineage)] if recursive else []
                    elif (status := entry.stat()) and entry.is_file():
                        yield local_file(path, status)
                except OSError as error:
                    yield from _out_of_reach(path, error, entry.is_symlink())


def _out_of_reach(path: str, error: OSError, is_link: bool) -> Iterator[File]:
    """Describe what could not be looked at, unless it has just gone, or the whole disk has."""
    if isinstance(error, PermissionError):
        yield File(path, None, None, "forbidden")
    elif is_link:
        yield File(path, None, None, "dangling")
    elif error.errno in (errno.ENAMETOOLONG, errno.ELOOP):
        yield File(path, None, None, "forbidden", error.strerror)
    elif not isinstance(error, FileNotFoundError):
        raise error


def prefetch[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    ahead: int = 4 * REQUESTS,
    threads: int = REQUESTS,
) -> Iterator[Result]:
    """Map in order on threads, which work on up to `ahead` items after the last one returned."""
    if not ahead:
        yield from map(function, items)
        return
    remaining, pool, waits = iter(items), ThreadPoolExecutor(threads), True
    try:
        begun = deque(pool.submit(function, item) for item in islice(remaining, ahead))
        while begun:
            begun.extend(pool.submit(function, item) for item in islice(remaining, 1))
            yield begun.popleft().result()
    except KeyboardInterrupt:
        waits = False  # A thread may be held by a server that does not answer.
        raise
    finally:
        pool.shutdown(waits, cancel_futures=True)


def is_storage_failure(error: BaseException) -> bool:
    """Tell whether an error is the storage's. fsspec lets those of its network clients through."""
    is_clients = type(error).__module__.split(".")[0] in ("botocore", "aiobotocore", "aiohttp")
    return is_clients or isinstance(error, OSError | ForbiddenAddressError)


@contextlib.contextmanager
def storage_errors(action: str) -> Iterator[None]:
    """Turn a failure of storage into one message: "cannot {action}: ..."."""
    try:
        yield
    except Exception as error:
        if not is_storage_failure(error):
            raise
        raise StorageError(
            f"cannot {action}: {without_secrets(str(error)) or type(error).__name__}\n"
            "Finished work is kept. Once this is put right, the same command continues."
        ) from error
