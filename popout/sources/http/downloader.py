"""Many downloads at once, on an event loop of their own."""

import asyncio
import contextlib
import email.utils
import errno
import itertools
import random
import resource
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from urllib.parse import quote, urlsplit

import aiohttp
from yarl import URL

from popout.errors import StorageError
from popout.sources.base import BytesInFlight, HostError
from popout.sources.http import failures
from popout.sources.http.bodies import Bodies
from popout.sources.http.failures import Failure
from popout.sources.http.host import Host
from popout.sources.http.network import NetworkCheck
from popout.sources.http.options import DownloadOptions
from popout.storage import web

_ATTEMPTS, _THROTTLED_ATTEMPTS = 3, 7
_FIRST_BACKOFF_S = 0.25
_MAX_PAUSE_S = 60.0
"""A host that asks for a longer one is not waited for."""
_KNOWN_HOSTS = 4096
_OPEN_FILES = 8192


class Downloader:
    """Downloads for any number of threads.

    `samples` are URLs from all over the list, by which the loss of the network is noticed.
    `from_public` says that the list came from a public host, and so may name no private one.
    """

    def __init__(
        self,
        options: DownloadOptions,
        in_flight: BytesInFlight,
        samples: Sequence[str],
        from_public: bool,
    ) -> None:
        _allow_many_sockets()
        self._options, self._in_flight, self._from_public = options, in_flight, from_public
        self._hosts: dict[URL, Host] = {}
        self._bodies, self._requests = Bodies(options, in_flight), 0
        self._room = asyncio.Lock()
        self._network = NetworkCheck(list(filter(None, map(_parse, samples))), self._ask)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        opening = web.open_session(options.user_agent, options.patience)
        self._session = asyncio.run_coroutine_threadsafe(opening, self._loop).result()

    def begin(self, url: str) -> Future[bytes]:
        """Start a download. It fails with `StorageError` only if the fault is this machine's."""
        return asyncio.run_coroutine_threadsafe(self._download(url), self._loop)

    def close(self) -> None:
        """Abandon the downloads that are under way."""
        asyncio.run_coroutine_threadsafe(self._abandon(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _abandon(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._session.close()

    async def _download(self, text: str) -> bytes:
        if not (url := _parse(text)):
            raise HostError("missing: it is not a valid URL")
        host = self._host(url)
        async with host.turn():  # It is held between attempts, which spares the host too.
            for attempt in itertools.count(1):
                await host.ready()
                outcome = await self._attempt(url, host, attempt)
                if isinstance(outcome, bytes):
                    return outcome
                if not (failure := outcome).may_pass:
                    break
                await asyncio.sleep(_FIRST_BACKOFF_S * 2 ** (attempt - 1) * random.uniform(1, 1.5))
        if failure.is_silence:
            await self._network.confirm()
        if failure.is_of_host:
            host.missed(failure.error)
        raise HostError(failure.error)

    async def _attempt(self, url: URL, host: Host, attempt: int) -> bytes | Failure:
        await self._wait_for_room()
        asked_at = time.monotonic()
        try:
            async with await self._send("GET", url) as response:
                self._network.heard(url)
                if response.status in (429, 503):
                    pause = _retry_after(response.headers.get("Retry-After", ""))
                    return _throttled(host, response.status, asked_at, pause, attempt)
                host.answered()
                if response.status < 300:
                    return await self._bodies.read(response)
                failure = failures.of_status(response.status)
        except failures.ERRORS as error:
            if getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE, errno.ENOBUFS):
                raise StorageError(
                    "cannot open more connections. Raise `ulimit -n`, and run it again."
                ) from error
            failure = failures.of_error(error)
            host.grow()
        finally:
            self._requests -= 1
        return failure._replace(may_pass=failure.may_pass and attempt < _ATTEMPTS)

    async def _send(self, method: str, url: URL) -> aiohttp.ClientResponse:
        """Make a request, follow its redirects, and wait for the headers of the answer."""
        web.from_public.set(self._from_public)
        # A moment after the limit for the connection, which says more of the host.
        async with asyncio.timeout(self._options.patience * 1.05):
            return await self._session.request(method, url)

    async def _ask(self, url: URL) -> Failure | None:
        """Ask for a URL only to learn whether anything comes back."""
        try:
            (await self._send("HEAD", url)).release()
        except failures.ERRORS as error:
            failure = failures.of_error(error)
            return failure if failure.is_silence else None
        return None

    async def _wait_for_room(self) -> None:
        """Wait to ask until the answer could be taken. A host would not wait long to send it."""
        async with self._room:
            while not self._in_flight.has_room(int(self._requests * self._bodies.usual_size)):
                await asyncio.sleep(0.02)
            self._requests += 1

    def _host(self, url: URL) -> Host:
        if (origin := url.origin()) not in self._hosts:
            if len(self._hosts) >= _KNOWN_HOSTS:
                self._hosts = {name: it for name, it in self._hosts.items() if not it.is_idle}
            self._hosts[origin] = Host(self._options.host_limit)
        return self._hosts[origin]


def _throttled(host: Host, status: int, asked_at: float, pause: float, attempt: int) -> Failure:
    """Back off as a host asks, and decide whether to ask it again."""
    failure = failures.of_status(status)
    if attempt >= _THROTTLED_ATTEMPTS:
        host.is_overloaded = True
    if pause > _MAX_PAUSE_S or (pause and host.is_overloaded):
        host.close(pause, failure.error)
        return failure
    host.slow_down(asked_at, pause)
    return failure._replace(may_pass=not host.is_overloaded)


def _retry_after(header: str) -> float:
    """Read the seconds that a host asks for. It may give them as a date."""
    with contextlib.suppress(ValueError, OverflowError):
        if header.isdecimal():
            return float(header)
        return max(email.utils.parsedate_to_datetime(header).timestamp() - time.time(), 0)
    return 0


def _parse(text: str) -> URL | None:
    """Parse a URL and keep its escapes, on which a signature may depend. None if it is invalid."""
    try:
        parts = urlsplit(text)
        url = URL(f"{parts.scheme}://{parts.netloc}")
        rest = quote(parts.path + "?" * bool(parts.query) + parts.query, "%/?:@!$&'()*+,;=[]~")
        return URL(f"{url}{rest}", encoded=True) if url.raw_host else None
    except ValueError:
        return None


def _allow_many_sockets() -> None:
    """Raise the limit on open files, which is as low as 256 on some systems."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard % 2**63, _OPEN_FILES), hard))
