"""Receiving the bodies of answers, in bounded time and memory."""

import asyncio

import aiohttp

from popout.errors import UnreadableImageError
from popout.ops import formats
from popout.sources.base import BytesInFlight
from popout.sources.http.options import DownloadOptions

_SLOWEST_LINK = 100_000
"""Bytes a second. A download that gets its share of that is never too slow."""
_MAX_UNSTATED = 256_000_000
_PHOTO_BYTES = 8_000_000
"""A body of no stated length that goes on past this may be a stream, and earns no more time."""
_HEAD = 1024


class Bodies:
    """The bodies that are coming in. They count towards the bytes in flight."""

    def __init__(self, options: DownloadOptions, in_flight: BytesInFlight) -> None:
        self.usual_size = 1e6
        """A running mean, by which to tell how many requests there is room for."""
        self._options, self._in_flight = options, in_flight
        self._received: dict[aiohttp.ClientResponse, int] = {}
        self._total = 0

    async def read(self, response: aiohttp.ClientResponse) -> bytes:
        """Receive a body, or only the start of one that is no image. Raises `TimeoutError`."""
        is_stated = response.content_length and "Content-Encoding" not in response.headers
        if response.content_type == "multipart/x-mixed-replace":
            raise UnreadableImageError("not a readable image: it is a live stream")
        if (response.content_length or 0) > formats.MAX_BYTES:
            raise UnreadableImageError(formats.TOO_MANY_BYTES)
        clock, timeout = asyncio.get_running_loop().time, self._options.timeout
        blocks: list[bytes] = []
        size, seconds_left = 0, timeout
        self._received[response] = 0
        try:
            while not response.content.at_eof():
                while not self._has_room(response):  # That is our delay, and not the host's.
                    await asyncio.sleep(0.02)
                began = clock()
                async with asyncio.timeout(min(seconds_left, self._options.patience)):
                    blocks.append(block := await response.content.readany())
                size = self._received[response] = size + len(block)
                self._total += len(block)
                seconds_left -= clock() - began
                if is_stated or size < _PHOTO_BYTES:
                    earned = len(block) * len(self._received) / _SLOWEST_LINK
                    seconds_left = min(seconds_left + earned, timeout)
                elif size > _MAX_UNSTATED:
                    raise UnreadableImageError(
                        f"too large: without a stated length the limit is "
                        f"{_MAX_UNSTATED // 10**6} MB"
                    )
                has_head = size - len(block) < _HEAD <= size
                if has_head and not formats.starts_as_image(b"".join(blocks)):
                    break
                if seconds_left <= 0:
                    raise TimeoutError
        finally:
            self._total -= self._received.pop(response)
        self.usual_size += (size - self.usual_size) / 16
        return b"".join(blocks)

    def _has_room(self, response: aiohttp.ClientResponse) -> bool:
        """Tell whether a body may grow. The oldest may pass the limit, so that one always ends."""
        is_oldest = next(iter(self._received)) is response
        return self._in_flight.has_room(0 if is_oldest else self._total)
