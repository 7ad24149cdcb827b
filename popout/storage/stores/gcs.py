"""Google Cloud Storage."""

import inspect
from typing import Any

import aiohttp
import google.auth.exceptions
import requests
from gcsfs.core import GCSFileSystem
from gcsfs.retry import HttpError

from popout.storage.options import StorageOptions
from popout.storage.patience import UnreachableError
from popout.storage.stores.base import (
    CONNECT_S,
    READ_S,
    Object,
    ObjectStore,
    Page,
    Query,
    content_type,
)

_UNANSWERED = (
    *(aiohttp.ClientError, TimeoutError),
    *(requests.RequestException, google.auth.exceptions.TransportError),
)


class _TryingOnce(GCSFileSystem):  # type: ignore[misc]
    """gcsfs itself would try for half a minute, and then log a traceback."""

    _request = inspect.unwrap(GCSFileSystem._request)


class GoogleCloudStorage(ObjectStore):
    """No request asks about a bucket itself, which a role for objects may not do."""

    protocol = "gs"
    takes = ("endpoint", "anonymous", "requester_pays", "project", "key_file")
    has_key_ranges = True

    def __init__(self, options: StorageOptions) -> None:
        super().__init__(options)
        given = {
            "endpoint_url": options.endpoint,
            "token": "anon" if options.anonymous else options.key_file,
            "project": options.project,
            "requester_pays": options.requester_pays and (options.project or True),
        }
        self.fs = _TryingOnce(
            skip_instance_cache=True,
            use_listings_cache=False,
            requests_timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_S, sock_read=READ_S),
            **{name: value for name, value in given.items() if value},
        )

    def _plain(self, error: Exception) -> OSError | None:
        if isinstance(error, HttpError):
            return self._by_status(error.code, error)
        if isinstance(error, _UNANSWERED):
            return UnreachableError(self._reason(error))
        if isinstance(error, google.auth.exceptions.GoogleAuthError):
            return self._by_status(401, error)
        # gcsfs gives two statuses only in words, with the server's own on a second line.
        words, _, reason = str(error).partition("\n")
        status = {"Forbidden": 403, "Bad Request": 400}.get(words.partition(":")[0])
        return self._by_status(status, OSError(reason or words)) if status else None

    def page(self, query: Query) -> Page:
        bucket, _, prefix = query.prefix.partition("/")
        page = self.fs.call(
            "GET",
            "b/{}/o",
            bucket,
            json_out=True,
            prefix=prefix or None,
            startOffset=query.after and query.after.partition("/")[2],
            pageToken=query.token,
            delimiter=None if query.recursive else "/",
            maxResults=query.limit,
            fields="nextPageToken,items(name,size,etag)",
        )
        objects = (_object(bucket, item) for item in page.get("items", []))
        return Page([it for it in objects if it.path != query.after], page.get("nextPageToken"))

    def head(self, path: str) -> Object:
        bucket, _, key = path.partition("/")
        return _object(bucket, self.fs.call("GET", "b/{}/o/{}", bucket, key, json_out=True))

    def read(self, path: str, start: int = 0, end: int | None = None) -> bytes:
        try:
            return bytes(self.fs.cat_file(path, None if end is None else start, end))
        except HttpError as error:
            if error.code != 416:  # An empty object has no first byte.
                raise
            return b""

    def write(self, path: str, data: bytes) -> str | None:
        stored = self.fs.pipe_file(path, data, content_type=content_type(path))
        return stored.get("etag") if isinstance(stored, dict) else None

    def upload(self, path: str, file: str) -> None:
        self.fs.put_file(file, path, content_type=content_type(path))


def _object(bucket: str, item: dict[str, Any]) -> Object:
    return Object(f"{bucket}/{item['name']}", int(item["size"]), item["etag"].strip('"'))
