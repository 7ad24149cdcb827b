"""What a failed request says of its URL, of its host, and of our own network."""

import errno
import socket
import ssl
from typing import NamedTuple

import aiohttp

from popout.storage.addresses import ForbiddenAddressError

ERRORS = (aiohttp.ClientError, OSError, ValueError, ForbiddenAddressError)
"""All that a request raises for a bad URL or host."""
NO_SUCH_HOST = "unreachable: there is no such host"
_STATUS_CAUSES = {401: "forbidden", 403: "forbidden", 404: "missing", 410: "missing"}


class Failure(NamedTuple):
    error: str
    """In the words of a failed row."""
    is_silence: bool = False
    """Nothing came back, as would also happen if our network were down."""
    is_local: bool = False
    """This machine had no route, name server or proxy for it."""
    is_of_host: bool = False
    """Any other URL on that host would fail too."""
    may_pass: bool = False
    """Another attempt may succeed."""


def of_status(status: int) -> Failure:
    cause = "throttled" if status == 429 else _STATUS_CAUSES.get(status, "unreachable")
    return Failure(f"{cause}: HTTP {status}", may_pass=status in (500, 502, 504))


def of_error(error: BaseException) -> Failure:
    """Explain one of `ERRORS`. Its own text is not used, since that may hold the URL's secrets."""
    if isinstance(error.__cause__, socket.gaierror):
        error = error.__cause__
    number = getattr(error, "errno", None)
    match error:
        case ForbiddenAddressError():
            return Failure(f"forbidden: {error}")
        case aiohttp.ClientProxyConnectionError():
            return Failure("unreachable: the proxy does not answer", True, True)
        case socket.gaierror():
            if number == socket.EAI_AGAIN:
                return Failure("unreachable: no name server answers for it", True, True, True)
            return Failure(NO_SUCH_HOST, True, is_of_host=True)
        case aiohttp.ConnectionTimeoutError():
            return Failure("unreachable: the host does not answer", True, is_of_host=True)
        case TimeoutError():
            return Failure("timed out: the download stalled; --timeout allows more time", True)
        case aiohttp.ClientSSLError() | ssl.SSLError():
            return Failure("unreachable: its certificate or its TLS is not valid")
        case OSError() if number in (errno.ENETUNREACH, errno.ENETDOWN, errno.EADDRNOTAVAIL):
            return Failure("unreachable: there is no route to the host", True, True, True)
        case OSError() if number == errno.ECONNREFUSED:
            return Failure("unreachable: the host refuses connections")
        case aiohttp.ClientConnectorError():
            return Failure("unreachable: no connection can be made", True, is_of_host=True)
        case aiohttp.TooManyRedirects():
            return Failure("unreachable: it redirects too often")
        case aiohttp.RedirectClientError():
            return Failure("forbidden: it redirects to something that is not a web address")
        case aiohttp.ClientResponseError():
            return Failure("unreachable: the answer is not valid HTTP")
        case ValueError() | aiohttp.NonHttpUrlClientError():
            return Failure("missing: it is not a valid URL")
    return Failure("unreachable: the connection was dropped", may_pass=True)
