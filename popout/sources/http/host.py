"""How many requests one host gets at a time."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from popout.sources.base import HostError

_FIRST_LIMIT = 8
_DEAD_AFTER = 16
"""Failures in a row to find or reach a host, after which it is left alone for a while."""
_DEAD_FOR_S = 60.0


class Host:
    """Its limit grows with each answer, up to a ceiling, and is halved when it asks for less."""

    def __init__(self, ceiling: int) -> None:
        self.is_overloaded = False
        """It has refused one URL's every attempt, and served nothing since."""
        self._ceiling, self._limit = ceiling, float(min(ceiling, _FIRST_LIMIT))
        self._active = self._misses = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._slowed_at = self._paused_until = self._closed_until = 0.0
        self._closed_because = ""

    @property
    def is_idle(self) -> bool:
        return not (self._active or self._waiting) and time.monotonic() > self._closed_until

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Wait until one more request is allowed, first come first served."""
        self._waiting.append(granted := asyncio.get_running_loop().create_future())
        self._grant()
        await granted
        try:
            yield
        finally:
            self._active -= 1
            self._grant()

    async def ready(self) -> None:
        """Wait out a pause that the host has asked for. Raises if it is not to be asked."""
        while (now := time.monotonic()) >= self._closed_until:
            if now >= self._paused_until:
                return
            await asyncio.sleep(self._paused_until - now)
        raise HostError(self._closed_because)

    def answered(self) -> None:
        """Allow more: twice as many each round at first, and one more once it has been slowed."""
        self._misses, self.is_overloaded = 0, False
        self.grow()

    def grow(self) -> None:
        self._limit = min(self._limit + (1 / self._limit if self._slowed_at else 1), self._ceiling)

    def slow_down(self, asked_at: float, pause: float) -> None:
        """Halve the limit, once for all the requests that were under way together."""
        now, self._misses = time.monotonic(), 0
        if asked_at > self._slowed_at:
            self._limit, self._slowed_at = max(min(self._limit, self._active) / 2, 1), now
        self._paused_until = max(self._paused_until, now + pause)

    def missed(self, cause: str) -> None:
        """Count a failure to find or reach it."""
        self._misses += 1
        if self._misses >= _DEAD_AFTER:
            self.close(_DEAD_FOR_S, cause)

    def close(self, seconds: float, cause: str) -> None:
        """Fail its URLs at once for a while."""
        self._closed_until, self._closed_because = time.monotonic() + seconds, cause

    def _grant(self) -> None:
        while self._waiting and self._active < int(self._limit):
            if not (granted := self._waiting.popleft()).done():
                self._active += 1
                granted.set_result(None)
