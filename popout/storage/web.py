"""The HTTP client. It judges the address of every request and redirect before it connects."""

import asyncio
import functools
import os
import socket
import ssl
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

import aiohttp
import certifi
from aiohttp.abc import AbstractResolver, ResolveResult

from popout.storage.addresses import check_addresses, resolve

from_public: ContextVar[bool] = ContextVar("from_public", default=False)
"""Whether a public host has named the URL that this task asks for next."""
_judged: ContextVar[dict[str, list[str]]] = ContextVar("judged")
_NAME_TTL_S = 60


class _Guard(AbstractResolver):
    """A middleware, and the resolver that then connects to the very addresses that it judged."""

    def __init__(self) -> None:
        # A dead name can hold its thread for many seconds, and no other should wait for it.
        self._threads = ThreadPoolExecutor(1024)
        self._known: dict[str, list[str]] = {}
        self._known_since = time.monotonic()

    async def __call__(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        host, is_from_public = request.url.raw_host or "", from_public.get()
        from_public.set(False)
        try:
            addresses = await self._addresses(host)
        except socket.gaierror:
            if not request.proxy:
                raise
            addresses = []  # Only the proxy can look it up.
        is_public = check_addresses(addresses, is_from_public) or not addresses
        _judged.set({host.rstrip("."): addresses})
        response = await send(request)
        from_public.set(is_public and 300 <= response.status < 400)
        return response

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        addresses = _judged.get().get(host.rstrip(".")) or await self._addresses(host)  # A proxy.
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
            )
            for address in addresses
        ]

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _addresses(self, host: str) -> list[str]:
        if time.monotonic() - self._known_since > _NAME_TTL_S:
            self._known, self._known_since = {}, time.monotonic()
        if host not in self._known:
            loop = asyncio.get_running_loop()
            self._known[host] = await loop.run_in_executor(self._threads, resolve, host)
        return self._known[host]


async def open_session(user_agent: str, patience: float = 60, **_: Any) -> aiohttp.ClientSession:
    """Make a client, which waits `patience` seconds for a connection."""
    guard = _Guard()
    connector = aiohttp.TCPConnector(
        limit=0, resolver=guard, use_dns_cache=False, keepalive_timeout=2, ssl=_trusted()
    )
    return aiohttp.ClientSession(
        connector=connector,
        middlewares=[guard],
        headers={"User-Agent": user_agent},
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(sock_connect=patience, sock_read=6 * patience),
        requote_redirect_url=False,
        max_field_size=2**16,
        # To look for proxies and passwords takes two trips to a thread for each request.
        trust_env=bool(urllib.request.getproxies() or aiohttp.helpers.netrc_from_env()),
    )


@functools.cache
def _trusted() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.load_verify_locations(os.environ.get("REQUESTS_CA_BUNDLE") or certifi.where())
    return context
