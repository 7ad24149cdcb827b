"""Azure Blob Storage. adlfs finds the credentials, but would cut a name at a `#`."""

import dataclasses
import logging
import re
from collections.abc import Awaitable, Callable
from typing import IO, Any

import aiohttp
import fsspec.asyn
from adlfs import AzureBlobFileSystem
from azure.core import exceptions
from azure.storage.blob import BlobProperties, ContentSettings

from popout.storage.options import StorageOptions
from popout.storage.patience import UnreachableError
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

_ONCE = {"retry_total": 0, "connection_timeout": CONNECT_S, "read_timeout": READ_S}
_UNANSWERED = (
    *(exceptions.ServiceRequestError, exceptions.ServiceResponseError),
    *(exceptions.IncompleteReadError, aiohttp.ClientError, TimeoutError),
)
_WITH_ACCOUNT = re.compile(r"([^/@]+)@([^/.]+)\.(?:dfs|blob)\.core\.windows\.net(/.*)?", re.DOTALL)


class AzureBlobs(ObjectStore):
    protocol = "abfs"
    takes = ("endpoint", "anonymous", "account", "account_key", "sas")

    def __init__(self, options: StorageOptions) -> None:
        super().__init__(options)
        # It would print a page on each place in which it found no credentials.
        logging.getLogger("azure.identity").addHandler(logging.NullHandler())
        given = {
            "account_name": options.account,
            "anon": options.anonymous,
            "connection_string": _connection_string(options),
            "account_host": options.endpoint and options.endpoint.partition("://")[2],
        }
        try:
            self.fs = AzureBlobFileSystem(
                skip_instance_cache=True,
                use_listings_cache=False,
                **{name: value for name, value in given.items() if value},
            )
        except ValueError as error:
            if given["connection_string"] or "account_name" not in str(error):
                raise
            raise ValueError("they need the storage option account") from error

    @classmethod
    def locate(cls, rest: str, options: StorageOptions) -> tuple[str, StorageOptions]:
        if not (match := _WITH_ACCOUNT.fullmatch(rest)):
            return rest, options
        return match[1] + (match[3] or ""), dataclasses.replace(options, account=match[2])

    def _plain(self, error: Exception) -> OSError | None:
        if isinstance(error, _UNANSWERED):
            return UnreachableError(self._reason(error))
        if not isinstance(error, exceptions.HttpResponseError):
            return None
        if getattr(error, "error_code", None) == "BlobArchived":
            return ArchivedError(self._reason(error))
        if isinstance(error, exceptions.ClientAuthenticationError) and not error.status_code:
            return NoCredentialsError()
        return self._by_status(error.status_code, error)

    def _on_blob[Result](self, path: str, request: Callable[[Any], Awaitable[Result]]) -> Result:
        blob = self.fs.service_client.get_blob_client(*path.split("/", 1))
        result: Result = fsspec.asyn.sync(self.fs.loop, request, blob)
        return result

    def page(self, query: Query) -> Page:
        container, _, prefix = query.prefix.partition("/")

        async def fetch() -> Page:
            client = self.fs.service_client.get_container_client(container)
            lister = client.list_blobs if query.recursive else client.walk_blobs
            found = lister(prefix or None, ["metadata"], results_per_page=query.limit, **_ONCE)
            pages = found.by_page(query.token)
            blobs = [it async for it in await anext(pages) if isinstance(it, BlobProperties)]
            return Page([_object(container, it) for it in blobs], pages.continuation_token)

        page: Page = fsspec.asyn.sync(self.fs.loop, fetch)
        return page

    def head(self, path: str) -> Object:
        blob = self._on_blob(path, lambda blob: blob.get_blob_properties(**_ONCE))
        if (found := _object(self.bucket_of(path), blob)).path.endswith("/"):
            raise FileNotFoundError(path)
        return found

    def read(self, path: str, start: int = 0, end: int | None = None) -> bytes:
        async def download(blob: Any) -> bytes:
            part = () if end is None else (start, end - start)
            return bytes(await (await blob.download_blob(*part, **_ONCE)).readall())

        try:
            return self._on_blob(path, download)
        except exceptions.HttpResponseError as error:
            if error.status_code != 416:  # An empty object has no first byte.
                raise
            return b""

    def write(self, path: str, data: bytes | IO[bytes]) -> str | None:
        settings = {"overwrite": True, "content_settings": ContentSettings(content_type(path))}
        stored = self._on_blob(path, lambda blob: blob.upload_blob(data, **settings, **_ONCE))
        return str(stored["etag"]).strip('"')

    def upload(self, path: str, file: str) -> None:
        with open(file, "rb") as stream:
            self.write(path, stream)

    def remove(self, path: str) -> None:
        self._on_blob(path, lambda blob: blob.delete_blob(**_ONCE))


def _connection_string(options: StorageOptions) -> str | None:
    """Spell the options in the form that outranks every variable of the environment."""
    if not (options.account_key or options.sas or options.anonymous):
        return None
    usual = options.account and f"https://{options.account}.blob.core.windows.net"
    if not (endpoint := options.endpoint or usual):
        raise ValueError("they need the storage option account")
    parts = {
        "BlobEndpoint": endpoint,
        "AccountName": options.account_key and options.account,
        "AccountKey": options.account_key,
        "SharedAccessSignature": options.sas and options.sas.removeprefix("?"),
    }
    return ";".join(f"{name}={value}" for name, value in parts.items() if value)


def _object(container: str, blob: Any) -> Object:
    """Describe a blob. With a hierarchical namespace, a folder is an empty one with a mark."""
    marks = {name.lower() for name, value in (blob.metadata or {}).items() if value == "true"}
    slash = "/" * bool(marks & {"hdi_isfolder", "is_directory"})
    return Object(f"{container}/{blob.name}{slash}", blob.size, blob.etag.strip('"'))
