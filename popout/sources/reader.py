"""Reading inputs, and telling one bad object from a source that has failed."""

import os
import threading
import zlib
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from popout.errors import PopoutError, StorageError, UnreadableImageError
from popout.ops import formats
from popout.sources.base import (
    BytesInFlight,
    Container,
    HostError,
    Input,
    RefusedError,
    Source,
    own_fault,
)
from popout.sources.containers import damage_cause, is_damage, open_container
from popout.sources.http.options import DownloadOptions

if TYPE_CHECKING:
    from popout.sources.http.downloader import Downloader

_STORAGE_PROBES = 32


class Reader:
    """Reads a source's inputs from any number of threads.

    `health_probes` are a few inputs from all over the source. While one answers, the source is up.
    Without them, every refusal is the object's own.
    """

    def __init__(
        self,
        source: Source,
        health_probes: Sequence[Input] = (),
        options: DownloadOptions | None = None,
        in_flight: BytesInFlight | None = None,
    ) -> None:
        self._source, self._options = source, options or DownloadOptions()
        self._in_flight = in_flight or BytesInFlight(2**27)
        urls = [source.web_address(probe.origin) for probe in health_probes]
        self._web_probes = list(filter(None, urls))
        stored = [probe for probe, url in zip(health_probes, urls, strict=True) if not url]
        # Among web addresses, an entry that is no file is a mistake and not a sign of an outage.
        stored = [probe for probe in stored if probe.size or not self._web_probes]
        self._health_probes = stored[:_STORAGE_PROBES]
        self._recent: deque[Input] = deque(maxlen=4)
        self._container: tuple[bytes, Container] | None = None
        self._in_order = ThreadPoolExecutor(1)
        self._downloader: Downloader | None = None
        self._starting, self._is_closed = threading.Lock(), False

    def begin(self, item: Input) -> Future[bytes] | Future[bytes | None] | None:
        """Start to read an input that needs no thread of the caller's. Any other gives None.

        Members of containers are read in the order of these calls, since a compressed stream
        cannot go back.
        """
        if not item.problem and (url := self._source.web_address(item.origin)):
            return self._download(url)
        return None if item.offset is None else self._in_order.submit(self._read, item)

    def read(self, item: Input) -> bytes | None:
        """Give an input's bytes, or None for a file that is not an image.

        Raises `UnreadableImageError` for the input's own faults.
        """
        return begun.result() if (begun := self.begin(item)) else self._read(item)

    def close(self) -> None:
        """Abandon what is being read."""
        with self._starting:
            downloader, self._downloader, self._is_closed = self._downloader, None, True
        if downloader:
            downloader.close()
        self._in_order.shutdown(wait=False, cancel_futures=True)
        self._container = None  # Its file closes once no thread is reading it.

    def _download(self, url: str) -> Future[bytes]:
        with self._starting:
            if self._is_closed:
                raise PopoutError("the run has stopped.")
            if not self._downloader:
                from popout.sources.http.downloader import Downloader

                self._downloader = Downloader(
                    self._options, self._in_flight, self._web_probes, self._source.is_public
                )
            return self._downloader.begin(url)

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
        except (RefusedError, HostError):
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
        except Exception as error:
            if cause := own_fault(error):
                raise RefusedError(cause) from error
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
