"""Reading inputs, and telling one bad object from a source that has failed."""

import errno
import os
import zlib
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import TYPE_CHECKING

from popout.errors import StorageError, UnreadableImageError
from popout.ops import formats
from popout.sources.containers import Container, container_type, is_damage
from popout.sources.inputs import Input
from popout.sources.source import Source, access_cause, damage_cause, is_web
from popout.storage.location import REQUESTS

if TYPE_CHECKING:
    import requests

_WEB_TIMEOUT = 5, 15
"""Seconds to connect, and to wait for more bytes."""


class _RefusedError(UnreadableImageError):
    """The object could not be had. Its own fault, unless nothing else can be had either."""


class Reader:
    """`witnesses` are a few inputs spread over the source. While one answers, the source is up."""

    def __init__(self, source: Source, witnesses: Sequence[Input] = ()) -> None:
        self._source, self._witnesses = source, witnesses
        self._recent: deque[Input] = deque(maxlen=4)
        self._container: tuple[bytes, Container] | None = None
        self._in_order = ThreadPoolExecutor(1)

    def begin(self, item: Input) -> Callable[[], bytes | None]:
        """A function that gives the bytes, or None for a file that is not an image.

        It raises `UnreadableImageError` for this input's own faults. Members of containers are read
        in the order of these calls, since a compressed stream cannot go back.
        """
        read = partial(self._read, item)
        return read if item.offset is None else self._in_order.submit(read).result

    def close(self) -> None:
        self._in_order.shutdown(cancel_futures=True)
        if self._container:
            self._container[1].file.close()

    def _read(self, item: Input) -> bytes | None:
        if item.problem:
            raise UnreadableImageError(item.problem)
        try:
            return self._image(item)
        except _RefusedError as refusal:
            witnesses = [*reversed(self._recent.copy()), *self._witnesses]
            if witnesses and not any(map(self._answers, witnesses)):
                raise StorageError(
                    f"cannot read {self._source}: none of its inputs can be had.\n"
                    f"{item.path}: {refusal}\n"
                    "Check the storage and the credentials. The same command then continues."
                ) from refusal
        # The source is up now, but may have been down a moment ago.
        return self._image(item)

    def _answers(self, witness: Input) -> bool:
        try:
            self._fetch(witness._replace(offset=None), 1)
        except _RefusedError:
            return False
        return True

    def _image(self, item: Input) -> bytes | None:
        if item.doubtful and not (
            item.size > 0 and formats.starts_as_image(self._fetch(item, formats.SIGNATURE_BYTES))
        ):
            return None
        if item.size > formats.MAX_BYTES:
            raise UnreadableImageError(formats.TOO_MANY_BYTES)
        data = self._fetch(item)
        if item.size > 0 or data:
            self._recent.append(item)
        return data

    def _fetch(self, item: Input, most: int | None = None) -> bytes:
        try:
            if item.offset is not None:
                return self._member(item, item.offset, most)
            if is_web(item.origin) and self._source.is_manifest:
                return self._download(item.origin.decode(), most)
            return self._source.locate(item.origin).read(most)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError) as error:
            raise _RefusedError(access_cause(error)) from error
        except ValueError as error:
            raise _RefusedError("missing: it is not a valid name") from error
        except OSError as error:
            if error.errno in (errno.ELOOP, errno.ENAMETOOLONG):
                raise _RefusedError(f"missing: {error.strerror}") from error
            raise

    def _member(self, item: Input, offset: int, most: int | None) -> bytes:
        try:
            data = self._open(item.origin).read(offset, most or item.size)
        except Exception as error:
            if not is_damage(error):
                raise
            raise UnreadableImageError(damage_cause(error)) from error
        if most is None and f"{zlib.crc32(data):08x}" != item.version:
            raise StorageError(
                f"{self._source.locate(item.origin)} changed during the run. "
                "Run the same command again."
            )
        return data

    def _open(self, origin: bytes) -> Container:
        if self._container is None or self._container[0] != origin:
            file = self._source.locate(origin)
            kind = container_type(self._source.name_of(os.fsdecode(origin)))
            assert kind is not None
            container = kind(file.fs.open(file.path), file.name, self._source.columns)
            if self._container:
                self._container[1].file.close()
            self._container = origin, container
        return self._container[1]

    def _download(self, url: str, most: int | None) -> bytes:
        import requests

        data = bytearray()
        try:
            with self._web.get(url, stream=True, timeout=_WEB_TIMEOUT) as response:
                if not response.ok:
                    causes = {401: "forbidden", 403: "forbidden", 404: "missing", 410: "missing"}
                    cause = causes.get(response.status_code, "unreachable")
                    raise _RefusedError(f"{cause}: HTTP {response.status_code}")
                for block in response.iter_content(most or 2**20):
                    data += block
                    if most:
                        break
                    if (
                        max(len(data), int(response.headers.get("Content-Length", 0)))
                        > formats.MAX_BYTES
                    ):
                        raise UnreadableImageError(formats.TOO_MANY_BYTES)
        except requests.RequestException as error:
            raise _RefusedError(f"unreachable: {type(error).__name__}") from error
        return bytes(data)

    @cached_property
    def _web(self) -> "requests.Session":
        """fsspec's own client for HTTP has no retries."""
        import requests.adapters
        import urllib3

        retries = urllib3.Retry(
            total=4,
            connect=1,
            backoff_factor=0.5,
            status_forcelist=(429, 500, 502, 503, 504),
            raise_on_status=False,
            retry_after_max=30,
        )
        session = requests.Session()
        for scheme in ("http://", "https://"):
            session.mount(scheme, requests.adapters.HTTPAdapter(REQUESTS, REQUESTS, retries))
        return session
