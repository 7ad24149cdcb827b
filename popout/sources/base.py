"""The interfaces of a source and of a container, and the inputs that they list."""

import errno
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, ClassVar, Literal, NamedTuple, Self

from popout.errors import UnreadableImageError
from popout.sources.columns import Columns
from popout.storage.listing import Helpers
from popout.storage.location import File, Location
from popout.storage.stores.base import ArchivedError

Unavailable = Literal["missing", "forbidden", "dangling", "unlisted"]


class Input(NamedTuple):
    """One image, or one file that may be an image, as the listing hands it to the workers."""

    path: str
    """Its name in the results."""
    size: int | None
    version: str | None
    """With `size`, it says when the input may have changed."""
    origin: bytes
    """The file that holds it: a path below the source's root, an absolute path, or a URL."""
    offset: int | None = None
    """Its place in that file, if that is a container."""
    key: str | None = None
    """The user's own identifier."""
    needs_sniffing: bool = False
    """Its name does not say that it is an image, so its first bytes decide."""
    unavailable: Unavailable | None = None
    """Why it could not be looked at. `unlisted` is a folder or container, not read to its end."""
    problem: str | None = None
    """Its row's error, if it is already known to be unusable."""
    hidden_identity: str | None = None
    """A digest of secrets that tell it from other inputs, but that `path` leaves out."""

    @property
    def name(self) -> str:
        """Its path without the query that a URL may end in, so that its suffix can be read."""
        return self.path.partition("?")[0] if "://" in self.path else self.path


class RefusedError(UnreadableImageError):
    """An object could not be had. That is its own fault, unless nothing else can be had either."""


class HostError(UnreadableImageError):
    """A URL's own host has failed it, or may not be asked. That says nothing of the source."""


class BytesInFlight:
    """Counts the bytes of the inputs that a worker has read, or will, and has not finished."""

    def __init__(self, limit: int) -> None:
        self._limit, self._held, self._lock = limit, 0, threading.Lock()

    def add(self, size: int) -> None:
        with self._lock:
            self._held += size

    def has_room(self, coming: int = 0) -> bool:
        """Tell whether to take on more, besides the bytes that are already `coming`."""
        return self._held + coming < self._limit


@dataclass(frozen=True)
class ListingContext:
    """What a source needs of the run in order to list itself."""

    indexes: Location
    """Keeps each container's list of members, so that an unchanged one is read only once."""
    is_output: Callable[[str], bool]
    """Tells whether a path below the source's root is one of popout's own files."""
    spread: Callable[[Callable[[File], object], list[File]], object] | None = None
    """Maps a function over files on a cluster's workers."""
    helpers: Helpers | None = None


@dataclass(frozen=True)
class Source(ABC):
    """Something that lists inputs and reads them. It can be sent to another machine."""

    root: Location
    """The folder to which the inputs' origins are relative."""
    columns: Columns
    file: File | None = None
    """The file in that folder which SOURCE names, if it names one."""
    is_public: bool = False
    """It is a list from a public web host, which may therefore name no private one."""

    @classmethod
    @abstractmethod
    def open(cls, place: Location, file: File | None, columns: Columns) -> Self | None:
        """Open SOURCE, or return None if it is of another kind. `file` is it, if it is a file."""

    @abstractmethod
    def inputs(self, context: ListingContext) -> Iterator[Input | None]:
        """Yield every input, and None for each file that is skipped."""

    @property
    def place(self) -> Location:
        return self.root / self.file.path if self.file else self.root

    def __str__(self) -> str:
        return printable(str(self.place))

    @property
    def is_local(self) -> bool:
        """Whether every input is on this machine's disks, where few requests keep the cores fed."""
        return self.root.is_local

    def web_address(self, origin: bytes) -> str | None:
        """Give the URL from which an input is downloaded, if it is not read from a storage."""
        return None

    def read(self, origin: bytes, limit: int | None = None) -> bytes:
        """Read an input that is a file of its own, or its first `limit` bytes."""
        return (self.root / os.fsdecode(origin)).read(limit)

    def needed_by_workers(self, sample: Sequence[Input] = ()) -> list[Location]:
        """List places that a worker must see. `sample` has a few inputs, once they are listed."""
        return [self.place]

    def name_of(self, path: str) -> str:
        """Spell a file's path as text, without the query that a URL may end in."""
        return printable(path.partition("?")[0] if "://" in self.root.path else path)


class Member(NamedTuple):
    """One file in a container."""

    name: str
    size: int
    checksum: int
    """The CRC-32 of its bytes. Times in archives are often zero, and Parquet has none."""
    offset: int
    key: str | None = None
    is_image: bool | None = None
    """None when only its name could tell without reading it."""


class Container(ABC):
    """A file that holds many images."""

    suffixes: ClassVar[tuple[str, ...]]

    def __init__(self, file: IO[bytes], name: str, columns: Columns) -> None:
        self.file, self.name, self.columns = file, name, columns

    @abstractmethod
    def members(self) -> Iterator[Member]:
        """Yield the members in the order in which they are read fastest."""

    @abstractmethod
    def read(self, offset: int, size: int) -> bytes:
        """Read the first `size` bytes of the member at this offset."""


def access_cause(error: OSError) -> str:
    """Say why one object cannot be had, in the words of a failed row."""
    if not isinstance(error, PermissionError):
        return "missing"
    if isinstance(error, ArchivedError):
        return "archived: restore it from cold storage, then pass --retry-failed"
    return "forbidden"


def own_fault(error: Exception) -> str | None:
    """Say why one object cannot be had, if the error is not its whole storage's."""
    if isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError):
        return "missing"
    if isinstance(error, PermissionError):
        return access_cause(error)
    number = getattr(error, "errno", None)
    is_invalid = isinstance(error, ValueError) or type(error).__name__ == "ParamValidationError"
    if is_invalid or number == errno.EINVAL:
        return "missing: it is not a valid name"
    if number == errno.ELOOP:
        return "missing: it is a loop of links"
    if number == errno.ENAMETOOLONG:
        return "missing: its name is too long"
    # s3fs gives the same number to any failure of a server, with that as the cause.
    is_disks = number == errno.EIO and not error.__cause__
    return "unreadable: the disk reports an error" if is_disks else None


def printable(name: str) -> str:
    """Make a file name valid text. Bytes that are not UTF-8 become `\\xe9`."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")
