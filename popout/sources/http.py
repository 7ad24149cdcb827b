"""Downloading the web addresses that a manifest lists."""

import functools
from typing import TYPE_CHECKING

from popout.errors import UnreadableImageError
from popout.ops import formats
from popout.sources.base import RefusedError
from popout.storage.location import REQUESTS

if TYPE_CHECKING:
    import requests

_TIMEOUT_S = 5, 15
"""To connect, and to wait for more bytes."""
_CAUSES = {401: "forbidden", 403: "forbidden", 404: "missing", 410: "missing"}


def is_web(address: str) -> bool:
    return address[:8].lower().startswith(("http://", "https://"))


def download(url: str, limit: int | None = None) -> bytes:
    """Fetch a URL, or its first `limit` bytes."""
    import requests

    data = bytearray()
    try:
        with _session().get(url, stream=True, timeout=_TIMEOUT_S) as response:
            if not response.ok:
                cause = _CAUSES.get(response.status_code, "unreachable")
                raise RefusedError(f"{cause}: HTTP {response.status_code}")
            for block in response.iter_content(limit or 2**20):
                data += block
                if limit:
                    break
                stated = int(response.headers.get("Content-Length", 0))
                if max(len(data), stated) > formats.MAX_BYTES:
                    raise UnreadableImageError(formats.TOO_MANY_BYTES)
    except requests.RequestException as error:
        raise RefusedError(f"unreachable: {type(error).__name__}") from error
    return bytes(data)


@functools.cache
def _session() -> "requests.Session":
    """Make a client that retries, which fsspec's own for HTTP does not."""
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
