"""The repositories and buckets of the Hugging Face Hub."""

from typing import Any
from urllib.parse import quote

import httpx2
from huggingface_hub import HfApi, HfFileSystem, get_session, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from popout.storage.options import StorageOptions
from popout.storage.patience import UnreachableError
from popout.storage.stores.base import READ_S, Object, ObjectStore, Page, Query


class Hub(ObjectStore):
    """Asks the Hub's API. Its file system would list a whole folder to read one file of it."""

    protocol = "hf"
    takes = ("endpoint", "anonymous", "token")

    def __init__(self, options: StorageOptions) -> None:
        super().__init__(options)
        self._token: Any = False if options.anonymous else options.token
        self._api = HfApi(options.endpoint, self._token)
        self.fs = HfFileSystem(
            endpoint=options.endpoint, token=self._token, skip_instance_cache=True
        )

    def bucket_of(self, path: str) -> str:
        parts = path.split("/")
        return "/".join(parts[: 3 if parts[0] in ("datasets", "spaces", "buckets") else 2])

    def _plain(self, error: Exception) -> OSError | None:
        if isinstance(error, HfHubHTTPError):
            return self._by_status(error.response.status_code, error)
        return (
            UnreachableError(self._reason(error))
            if isinstance(error, httpx2.TransportError)
            else None
        )

    def find(self, path: str) -> Object | None:
        if not (place := self.ask(path, lambda: self.fs.resolve_path(path))).path:
            return None
        try:
            return self.ask(path, lambda: self.head(path))
        except IsADirectoryError:
            return None
        except FileNotFoundError:
            if _is_bucket(place) and self._first(f"{path}/"):  # It has no entries for folders.
                return None
            raise

    def page(self, query: Query) -> Page:
        """List a whole folder. The client follows the Hub's pages itself."""
        folder = query.prefix.removesuffix("/")
        place, deep = self.fs.resolve_path(folder), query.recursive
        found: Any
        if _is_bucket(place):
            prefix = place.path and f"{place.path}/"
            found = self._api.list_bucket_tree(place.bucket_id, prefix, recursive=deep)
        else:
            found = self._api.list_repo_tree(
                place.repo_id, place.path, recursive=deep, **_revision(place)
            )
        root, objects = folder.removesuffix(place.path).rstrip("/"), []
        try:
            for entry in found:
                objects += [_object(f"{root}/{entry.path}", entry)] if _is_file(entry) else []
                if query.limit == len(objects) == 1:
                    break
        except HfHubHTTPError as error:
            if objects or error.response.status_code != 404:
                raise
        return Page(objects)

    def head(self, path: str) -> Object:
        place = self.fs.resolve_path(path)
        found: Any
        if _is_bucket(place):
            found = self._api.get_bucket_paths_info(place.bucket_id, [place.path])
        else:
            found = self._api.get_paths_info(place.repo_id, place.path, **_revision(place))
        for entry in found:
            if not _is_file(entry):
                raise IsADirectoryError(path)
            return _object(path, entry)
        raise FileNotFoundError(path)

    def read(self, path: str, start: int = 0, end: int | None = None) -> bytes:
        place, endpoint = self.fs.resolve_path(path), self._api.endpoint
        if _is_bucket(place):
            url = f"{endpoint}/buckets/{place.bucket_id}/resolve/{quote(place.path)}"
        else:
            url = hf_hub_url(place.repo_id, place.path, endpoint=endpoint, **_revision(place))
        wanted = {} if end is None else {"Range": f"bytes={start}-{end - 1}"}
        headers = build_hf_headers(token=self._token) | wanted
        answer = get_session().get(url, headers=headers, timeout=READ_S)
        if answer.status_code == 416:  # An empty file has no first byte.
            return b""
        hf_raise_for_status(answer)
        return answer.content if answer.status_code == 206 else answer.content[start:end]

    def write(self, path: str, data: bytes) -> None:
        self.fs.pipe_file(path, data)

    def upload(self, path: str, file: str) -> None:
        self.fs.put_file(file, path)


def _is_bucket(place: Any) -> bool:
    return hasattr(place, "bucket_id")


def _is_file(entry: Any) -> bool:
    return hasattr(entry, "size")


def _revision(place: Any) -> dict[str, Any]:
    return {"repo_type": place.repo_type, "revision": place.revision}


def _object(path: str, entry: Any) -> Object:
    """Describe a file, with the hash of its contents as the version."""
    return Object(path, entry.size, getattr(entry, "blob_id", None) or entry.xet_hash)
