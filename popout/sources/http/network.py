"""Telling dead hosts from the loss of our own network."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from yarl import URL

from popout.errors import StorageError
from popout.sources.http.failures import NO_SUCH_HOST, Failure

_WITNESSES = 8
_ENOUGH_WITNESSES = 3
"""So many hosts do not all fall silent at once."""
_GRACE_S = 0.5


class NetworkCheck:
    """The network is up if any host answers: one that did a moment ago, or one of `samples`.

    `ask` makes a request, and returns its failure if it had no answer.
    """

    def __init__(
        self, samples: Sequence[URL], ask: Callable[[URL], Awaitable[Failure | None]]
    ) -> None:
        self._samples, self._ask = {url.origin(): url for url in samples}, ask
        self._witnesses: dict[URL, URL] = {}
        self._cleared_at = 0.0
        self._asking = asyncio.Lock()
        self._loss: StorageError | None = None

    def heard(self, url: URL) -> None:
        """Note that a host has answered."""
        self._cleared_at = time.monotonic()
        self._witnesses.pop(origin := url.origin(), None)
        self._witnesses[origin] = url
        if len(self._witnesses) > _WITNESSES:
            del self._witnesses[next(iter(self._witnesses))]

    async def confirm(self) -> None:
        """Return if the silence that a request has just met is its host's. Raise if it is ours."""
        since = time.monotonic()
        await asyncio.sleep(_GRACE_S)  # Other downloads usually settle it.
        if self._samples and self._cleared_at < since:
            async with self._asking:
                if not self._loss and self._cleared_at < since:
                    await self._inquire()
            if self._loss:
                raise self._loss

    async def _inquire(self) -> None:
        strangers = [url for origin, url in self._samples.items() if origin not in self._witnesses]
        known = await self._silences(list(self._witnesses.values()))
        others = None if known is None else await self._silences(strangers)
        if known is not None and others is not None and _is_our_loss(known, others):
            self._loss = StorageError(
                f"the network is down: no host answers ({[*known, *others][0].error}).\n"
                "Finished work is kept. Once it is back, the same command continues."
            )
        else:
            self._cleared_at = time.monotonic()

    async def _silences(self, urls: list[URL]) -> list[Failure] | None:
        """Ask all at once. Returns None at the first answer, or else each one's failure."""
        requests, failures = [asyncio.ensure_future(self._ask(url)) for url in urls], []
        try:
            async for request in asyncio.as_completed(requests):
                if (failure := request.result()) is None:
                    return None
                failures.append(failure)
        finally:
            for request in requests:
                request.cancel()
        return failures


def _is_our_loss(known: list[Failure], others: list[Failure]) -> bool:
    """Judge a silence of all hosts: of those that were known to answer, and of the others."""
    if not known:
        return all(failure.is_local for failure in others)
    # Without a network, some systems say of every name that it does not exist.
    is_ours = all(failure.is_local or failure.error == NO_SUCH_HOST for failure in known)
    return is_ours or len(known) >= _ENOUGH_WITNESSES
