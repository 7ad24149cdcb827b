"""S3, and the servers that speak its protocol."""

import functools
import socket
from typing import Any
from xml.etree import ElementTree

import aiohttp
import botocore.exceptions as boto
import fsspec.asyn
from aiobotocore.session import AioSession
from botocore.credentials import ReadOnlyCredentials
from s3fs import S3FileSystem

from popout.storage.options import StorageOptions
from popout.storage.patience import UnavailableError, UnreachableError
from popout.storage.stores.base import (
    CONNECT_S,
    READ_S,
    ArchivedError,
    NoCredentialsError,
    Object,
    ObjectStore,
    Page,
    Query,
    content_type,
)
from popout.storage.stores.s3_direct import CONNECTIONS, SOCKET_OPTIONS, DirectRequests

_PASSING = ("RequestTimeout", "XAmzContentSHA256Mismatch", "BadDigest", "IncompleteBody")
"""Codes of a request that was damaged on its way."""
_UNANSWERED = (
    *(boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError),
    *(aiohttp.ClientError, TimeoutError),
)


class S3(ObjectStore):
    protocol = "s3"
    takes = (
        *("endpoint", "anonymous", "requester_pays", "profile", "region"),
        *("key", "secret", "session_token"),
    )
    has_key_ranges = True

    def __init__(self, options: StorageOptions) -> None:
        super().__init__(options)
        configured = fsspec.config.conf.get("s3", {})
        self._session = AioSession(profile=options.profile or configured.get("profile"))
        self._direct = DirectRequests(self._credentials)
        self._session.register("before-parse.s3.ListObjectsV2", _parse_contents)
        self._session.register("before-send.s3", self._direct.observe)
        given = {
            "endpoint_url": options.endpoint,
            "anon": options.anonymous,
            "requester_pays": options.requester_pays,
            "client_kwargs": options.region and {"region_name": options.region},
            "key": options.key,
            "secret": options.secret,
            "token": options.session_token,
        }
        self.fs = S3FileSystem(
            session=self._session,
            skip_instance_cache=True,
            use_listings_cache=False,  # It goes stale as soon as another worker writes.
            max_concurrency=1,  # Otherwise s3fs asks for an object's size before each read.
            config_kwargs={
                "retries": {"total_max_attempts": 1},
                "connect_timeout": CONNECT_S,
                "read_timeout": READ_S,
                "max_pool_connections": CONNECTIONS,
                "connector_args": {"socket_factory": _open_socket},
            },
            **{name: value for name, value in given.items() if value},
        )
        self.fs.retries = 1

    def _credentials(self) -> ReadOnlyCredentials | None:
        async def resolve() -> Any:
            found = await self._session.get_credentials()
            return found and await found.get_frozen_credentials()

        if self.fs.key:
            return ReadOnlyCredentials(self.fs.key, self.fs.secret, self.fs.token)
        return fsspec.asyn.sync(self.fs.loop, resolve)

    def _plain(self, error: Exception) -> OSError | None:
        cause = error if isinstance(error, boto.ClientError) else error.__cause__
        if isinstance(cause, boto.ClientError):
            code = cause.response.get("Error", {}).get("Code")
            if code in _PASSING:
                return UnavailableError(code)
            if code == "InvalidObjectState":
                return ArchivedError(self._reason(error))
            status = cause.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            # An expired token, for one, comes with the status 400.
            return self._by_status(403 if isinstance(error, PermissionError) else status, error)
        if isinstance(error, boto.NoCredentialsError):
            return NoCredentialsError()
        if isinstance(error, _UNANSWERED):
            return UnreachableError(self._reason(error))
        return None

    def _call(self, method: str, **request: Any) -> Any:
        return self.fs.call_s3(method, **request, **self.fs.req_kw)

    def page(self, query: Query) -> Page:
        bucket, _, prefix = query.prefix.partition("/")
        optional = {
            "StartAfter": query.after and query.after.partition("/")[2],
            "ContinuationToken": query.token,
            "Delimiter": None if query.recursive else "/",
        }
        request = {name: value for name, value in optional.items() if value}
        page = self._call(
            "list_objects_v2", Bucket=bucket, Prefix=prefix, MaxKeys=query.limit, **request
        )
        objects = [
            Object(f"{bucket}/{entry['Key']}", entry["Size"], entry["ETag"].strip('"'))
            for entry in page.get("Contents", [])
        ]
        return Page(objects, page["NextContinuationToken"] if page["IsTruncated"] else None)

    def head(self, path: str) -> Object:
        bucket, _, key = path.partition("/")
        found = self._call("head_object", Bucket=bucket, Key=key)
        return Object(path, found["ContentLength"], found.get("ETag", "").strip('"'))

    def read(self, path: str, start: int = 0, end: int | None = None) -> bytes:
        wanted = {} if end is None else {"Range": f"bytes={start}-{end - 1}"}
        if answer := self._direct.send("GET", path, wanted):
            return bytes(answer.content)
        bucket, _, key = path.partition("/")

        async def get() -> bytes:
            found = await self.fs._call_s3(
                "get_object", Bucket=bucket, Key=key, **wanted, **self.fs.req_kw
            )
            async with found["Body"]:
                return bytes(await found["Body"].read())

        try:
            data: bytes = fsspec.asyn.sync(self.fs.loop, get)
        except OSError as error:
            if "InvalidRange" not in str(error.__cause__):  # An empty object has no first byte.
                raise
            return b""
        self._direct.confirm(path)
        return data

    def write(self, path: str, data: bytes) -> str | None:
        kind = content_type(path)
        is_plain = not self.fs.s3_additional_kwargs  # Such as a key to encrypt with.
        if is_plain and (answer := self._direct.send("PUT", path, {"Content-Type": kind}, data)):
            return str(answer.headers.get("ETag", "")).strip('"') or None
        stored = self.fs.pipe_file(path, data, ContentType=kind, **self.fs.req_kw)
        self._direct.confirm(path)
        return stored and str(stored["ETag"]).strip('"')

    def upload(self, path: str, file: str) -> None:
        self.fs.put_file(file, path, ContentType=content_type(path), **self.fs.req_kw)

    def remove(self, path: str) -> None:
        bucket, _, key = path.partition("/")
        self._call("delete_object", Bucket=bucket, Key=key)


def _open_socket(address: Any) -> socket.socket:
    opened = socket.socket(*address[:3])
    for option in SOCKET_OPTIONS:
        opened.setsockopt(*option)
    return opened


def _parse_contents(
    response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any
) -> None:
    """Take a listing's entries out of its XML. botocore would take ten times as long over them."""
    if response_dict["status_code"] != 200:
        return
    try:
        root = ElementTree.fromstring(response_dict["body"])
    except ElementTree.ParseError as error:
        raise UnavailableError("a listing was cut short") from error
    tag = functools.cache(lambda name: root.tag.removesuffix("ListBucketResult") + name)
    customized_response_dict["Contents"] = [
        {
            "Key": entry.findtext(tag("Key")),
            "Size": int(entry.findtext(tag("Size")) or 0),
            "ETag": entry.findtext(tag("ETag")) or entry.findtext(tag("LastModified"), ""),
        }
        for entry in root.findall(tag("Contents"))
    ]
    root[:] = [it for it in root if it.tag != tag("Contents")]
    response_dict["body"] = ElementTree.tostring(root)
