"""GET and PUT on S3 without a client's machinery, which takes most of a request's processor time.

The client still makes a bucket's first request, and one more each minute. So it alone decides the
address, the region and the credentials, and it handles every answer that is out of the ordinary.
"""

import base64
import hashlib
import os
import re
import socket
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import quote

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest, AWSResponse
from botocore.credentials import ReadOnlyCredentials
from botocore.httpsession import URLLib3Session
from botocore.utils import get_environ_proxies

from popout.storage.patience import BusyError, UnavailableError
from popout.storage.stores.base import CONNECT_S, READ_S

CONNECTIONS = 64
SOCKET_OPTIONS = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
if hasattr(socket, "TCP_USER_TIMEOUT"):
    # After a cut, the kernel would go on sending a write for minutes, even from a closed socket.
    SOCKET_OPTIONS.append((socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 10_000))

_ROUTE_S = 60.0
"""botocore renews credentials ten minutes before they end."""
_MAX_BYTES = 4 * 2**20
_SIGNATURE = re.compile(r"AWS4-HMAC-SHA256 Credential=(.+?)/\d+/([^/]+)/s3/")
_KEPT_HEADERS = ("User-Agent", "x-amz-request-payer")


class _Route(NamedTuple):
    """How the client reached a bucket."""

    url: str
    headers: dict[str, str]
    signer: S3SigV4Auth | None
    session: URLLib3Session
    until: float


class DirectRequests:
    def __init__(self, credentials: Callable[[], ReadOnlyCredentials | None]) -> None:
        self._credentials = credentials
        self._seen: dict[str, Any] = {}
        self._routes: dict[str, _Route] = {}
        self._sessions: dict[str, URLLib3Session] = {}
        self._unfit: set[str] = set()

    def observe(self, request: Any, event_name: str, **_: Any) -> None:
        """Note a request that the client is about to send."""
        if event_name.endswith((".GetObject", ".PutObject")):
            self._seen[request.context["input_params"]["Bucket"]] = request

    def confirm(self, path: str) -> None:
        """Go the way of the client's last request to this path's bucket, which has succeeded."""
        bucket, now = path.partition("/")[0], time.monotonic()
        request, route = self._seen.pop(bucket, None), self._routes.get(bucket)
        if not request or bucket in self._unfit or (route and now < route.until):
            return
        key, signer = _quoted(request.context["input_params"]["Key"]), None
        if authorisation := _text(request.headers.get("Authorization", "")):
            scope, credentials = _SIGNATURE.match(authorisation), self._credentials()
            if not (scope and credentials and scope[1] == credentials.access_key):
                return
            signer = S3SigV4Auth(credentials, "s3", scope[2])
        if request.url.endswith(f"/{key}"):
            url = request.url.removesuffix(key)
            headers = {
                it: _text(request.headers[it]) for it in _KEPT_HEADERS if it in request.headers
            }
            self._routes[bucket] = _Route(url, headers, signer, self._session(url), now + _ROUTE_S)

    def send(
        self, method: str, path: str, headers: dict[str, str], body: bytes = b""
    ) -> AWSResponse | None:
        """Make a request, or return None to leave it to the client."""
        bucket, _, key = path.partition("/")
        route = self._routes.get(bucket)
        # urllib3 would resolve dots in a path.
        has_dots = not {".", ".."}.isdisjoint(key.split("/"))
        if not route or time.monotonic() > route.until or len(body) > _MAX_BYTES or has_dots:
            return None
        request = AWSRequest(method, route.url + _quoted(key), route.headers | headers, body)
        if method == "PUT":
            digest = hashlib.md5(body, usedforsecurity=False).digest()
            request.headers["Content-MD5"] = base64.b64encode(digest).decode()
        if route.signer:
            route.signer.add_auth(request)
        try:
            answer = route.session.send(request.prepare())
        except Exception as error:
            self._routes.pop(bucket, None)
            if type(error).__name__ != "SSLError":
                raise
            self._unfit.add(bucket)  # The client trusts other certificates.
            return None
        if answer.status_code in (429, 503):
            raise BusyError(f"status {answer.status_code}")
        if answer.status_code in (500, 502, 504):
            raise UnavailableError(f"status {answer.status_code}")
        return answer if answer.status_code in (200, 206) else None

    def _session(self, url: str) -> URLLib3Session:
        if url not in self._sessions:
            self._sessions[url] = URLLib3Session(
                verify=os.environ.get("AWS_CA_BUNDLE", True),
                proxies=get_environ_proxies(url),
                timeout=(CONNECT_S, READ_S),
                max_pool_connections=CONNECTIONS,
                socket_options=SOCKET_OPTIONS,
            )
        return self._sessions[url]


def _quoted(key: str) -> str:
    return quote(key, safe="/~")


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value
