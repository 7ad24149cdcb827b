"""What popout asks of object storage, in errors that mean the same on every kind."""

import contextlib
import errno
import functools
import mimetypes
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import fsspec

from popout.errors import PopoutError
from popout.storage.options import StorageOptions
from popout.storage.patience import BusyError, Patience, UnavailableError
from popout.storage.urls import without_secrets

PAGE = 1000
CONNECT_S, READ_S = 5, 15


class Object(NamedTuple):
    path: str
    """With its bucket."""
    size: int
    version: str


class Query(NamedTuple):
    """The keys that start with `prefix`. It and `after` begin with the bucket."""

    prefix: str
    after: str | None = None
    token: Any = None
    """Where the last page ended."""
    recursive: bool = True
    limit: int = PAGE


class Page(NamedTuple):
    objects: list[Object]
    token: Any = None
    """None on the last page."""


class ArchivedError(PermissionError):
    """An object is in cold storage."""


class NoCredentialsError(OSError):
    def __str__(self) -> str:
        return (
            "no credentials were found. A public bucket needs the storage option anonymous, "
            "as in --source-option anonymous=true"
        )


class ObjectStore(ABC):
    """One service, as one identity. The abstract methods try once: `ask` repeats them."""

    protocol: ClassVar[str]
    """As URLs are spelled in messages and records."""
    takes: ClassVar[tuple[str, ...]]
    """The options that it reads."""
    has_key_ranges: ClassVar[bool] = False
    """Whether it understands `Query.after`."""
    fs: fsspec.AbstractFileSystem

    def __init__(self, options: StorageOptions) -> None:
        self.options, self.patience = options, Patience()

    @classmethod
    @functools.cache
    def shared(cls, options: StorageOptions) -> Self:
        """Open this process's one client for these options."""
        try:
            return cls(options)
        except (ValueError, OSError) as error:
            reason = options.scrubbed(without_secrets(str(error)))
            raise PopoutError(f"cannot open {cls.protocol}:// URLs: {reason}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (type(self), self.options, self.patience.has_answered)

    @classmethod
    def locate(cls, rest: str, options: StorageOptions) -> tuple[str, StorageOptions]:
        """Split what follows `://` into a path, and the options with any that it implies."""
        return rest, options

    def ask[Result](self, path: str, request: Callable[[], Result]) -> Result:
        """Make a request about a path, through outages and throttling."""

        def attempt() -> Result:
            try:
                return request()
            except Exception as error:
                if isinstance(error, PopoutError) or not (plain := self._plain(error)):
                    raise
                if plain is error:
                    raise
                raise plain from error

        return self.patience(attempt, f"{self.protocol}://{self.bucket_of(path)}")

    def bucket_of(self, path: str) -> str:
        return path.partition("/")[0]

    def find(self, path: str) -> Object | None:
        """Look up an object, or give None for a folder. Raises if there is neither.

        A policy for `ann/*` refuses the key `ann`, and may refuse any key that is missing.
        """
        if path != self.bucket_of(path):
            try:
                return self.ask(path, lambda: self.head(path))
            except FileNotFoundError:
                pass
            except PermissionError:
                with contextlib.suppress(PermissionError):
                    if (found := self._first(path)) and found.path == path:
                        return found
        if self._first(f"{path}/") or path == self.bucket_of(path):
            return None
        raise FileNotFoundError(errno.ENOENT, "No such file or directory", path)

    def _first(self, prefix: str) -> Object | None:
        query = Query(prefix, limit=1)
        while not (page := self.listed(query)).objects and page.token:
            query = query._replace(token=page.token)
        return next(iter(page.objects), None)

    def listed(self, query: Query) -> Page:
        return self.ask(query.prefix, lambda: self.page(query))

    def _by_status(self, status: int | None, error: Exception) -> OSError:
        """Make the error that an HTTP status stands for."""
        reason = self._reason(error)
        if status == 404:
            return FileNotFoundError(errno.ENOENT, reason)
        if status in (401, 403):
            return PermissionError(reason)
        if status in (429, 503):
            return BusyError(reason)
        if status in (408, 500, 502, 504):
            return UnavailableError(reason)
        return OSError(errno.EINVAL if status == 400 else errno.EIO, reason)

    def _reason(self, error: Exception) -> str:
        line = without_secrets(
            (getattr(error, "strerror", None) or str(error)).strip().partition("\n")[0]
        )
        return self.options.scrubbed(line) or type(error).__name__

    @abstractmethod
    def _plain(self, error: Exception) -> OSError | None:
        """Translate an error of the client's. None means that it is not the storage's."""

    @abstractmethod
    def page(self, query: Query) -> Page:
        """List some keys, in the server's order. One that ends in a slash marks a folder."""

    @abstractmethod
    def head(self, path: str) -> Object: ...

    @abstractmethod
    def read(self, path: str, start: int = 0, end: int | None = None) -> bytes: ...

    @abstractmethod
    def write(self, path: str, data: bytes) -> str | None:
        """Store an object. Returns its version, if that comes at no cost."""

    @abstractmethod
    def upload(self, path: str, file: str) -> None:
        """Store a local file of any size."""

    def remove(self, path: str) -> None:
        self.fs.rm_file(path)


def _arrive(kind: type[ObjectStore], options: StorageOptions, has_answered: bool) -> ObjectStore:
    """Open a store on a worker, which may start in the middle of an outage."""
    store = kind.shared(options)
    store.patience.has_answered |= has_answered
    return store


@functools.cache
def _types() -> dict[str, str]:
    built_in = mimetypes.MimeTypes().types_map[True]  # The machine's own lists differ.
    return built_in | {".parquet": "application/vnd.apache.parquet"}


def content_type(path: str) -> str:
    kind = _types().get(posixpath.splitext(path)[1].lower(), "application/octet-stream")
    return f"{kind}; charset=utf-8" if kind.startswith("text/") else kind
