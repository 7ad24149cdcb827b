"""Reading inputs, and telling one bad object from a source that has failed."""

import errno
import os
import zlib
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from popout.errors import StorageError, UnreadableImageError
from popout.ops import formats
from popout.sources.base import Container, Input, RefusedError, Source, access_cause
from popout.sources.containers import damage_cause, is_damage, open_container


class Reader:
    """Reads a source's inputs from any number of threads.

    `health_probes` are a few inputs from all over the source. While one answers, the source is up.
    Without them, every refusal is the object's own.
    """

    def __init__(self, source: Source, health_probes: Sequence[Input] = ()) -> None:
        self._source, self._health_probes = source, health_probes
        self._recent: deque[Input] = deque(maxlen=4)
        self._container: tuple[bytes, Container] | None = None
        self._in_order = ThreadPoolExecutor(1)

    def begin(self, item: Input) -> Callable[[], bytes | None]:
        """Return a function that gives the bytes, or None for a file that is not an image.

        It raises `UnreadableImageError` for this input's own faults. Members of containers are read
        in the order of these calls, since a compressed stream cannot go back.
        """
        read = partial(self._read, item)
        return read if item.offset is None else self._in_order.submit(read).result

    def read(self, item: Input) -> bytes | None:
        """Read an input now, as the function from `begin` does."""
        return self.begin(item)()

    def close(self) -> None:
        self._in_order.shutdown(cancel_futures=True)
        if self._container:
            self._container[1].file.close()

    def _read(self, item: Input) -> bytes | None:
        if item.problem:
            raise UnreadableImageError(item.problem)
        try:
            return self._image(item)
        except RefusedError as refusal:
            if not self._health_probes:
                raise
            if not any(map(self._answers, [*reversed(self._recent.copy()), *self._health_probes])):
                raise StorageError(
                    f"cannot read {self._source}: none of its inputs can be had.\n"
                    f"{item.path}: {refusal}\n"
                    "Check the storage and the credentials. The same command then continues."
                ) from refusal
        # The source is up now, but may have been down a moment ago.
        return self._image(item)

    def _answers(self, probe: Input) -> bool:
        try:
            self._fetch(probe._replace(offset=None), 1)
        except RefusedError:
            return False
        return True

    def _image(self, item: Input) -> bytes | None:
        if item.needs_sniffing and not (
            item.size and formats.starts_as_image(self._fetch(item, formats.SIGNATURE_BYTES))
        ):
            return None
        if item.size and item.size > formats.MAX_BYTES:
            raise UnreadableImageError(formats.TOO_MANY_BYTES)
        data = self._fetch(item)
        if item.size or data:
            self._recent.append(item)
        return data

    def _fetch(self, item: Input, limit: int | None = None) -> bytes:
        try:
            if item.offset is not None:
                return self._member(item, item.offset, limit)
            return self._source.read(item.origin, limit)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError) as error:
            raise RefusedError(access_cause(error)) from error
        except ValueError as error:
            raise RefusedError("missing: it is not a valid name") from error
        except OSError as error:
            if error.errno in (errno.ELOOP, errno.ENAMETOOLONG):
                raise RefusedError(f"missing: {error.strerror}") from error
            raise

    def _member(self, item: Input, offset: int, limit: int | None) -> bytes:
        try:
            data = self._open(item.origin).read(offset, limit or item.size or 0)
        except Exception as error:
            if not is_damage(error):
                raise
            raise UnreadableImageError(damage_cause(error)) from error
        if limit is None and f"{zlib.crc32(data):08x}" != item.version:
            raise StorageError(
                f"{self._source.root / os.fsdecode(item.origin)} changed during the run. "
                "Run the same command again."
            )
        return data

    def _open(self, origin: bytes) -> Container:
        if self._container is None or self._container[0] != origin:
            container = open_container(self._source, os.fsdecode(origin))
            if self._container:
                self._container[1].file.close()
            self._container = origin, container
        return self._container[1]
