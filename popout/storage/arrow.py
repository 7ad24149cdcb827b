"""A remote folder as a pyarrow file system, for the few small files that Ray Train keeps."""

import io
from typing import IO, Any

import fsspec
from pyarrow.fs import FSSpecHandler, PyFileSystem

from popout.storage.location import Location


def arrow_filesystem(folder: Location) -> PyFileSystem:
    """Its paths are relative to the folder, and its requests are those of `Location`."""
    return PyFileSystem(FSSpecHandler(_Folder(folder)))


class _Folder(fsspec.AbstractFileSystem):  # type: ignore[misc]
    """Folders are implied, so making one does nothing. s3fs and gcsfs would ask for the bucket."""

    cachable = False

    def __init__(self, folder: Location) -> None:
        super().__init__()
        self._folder = folder

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return (self._folder / path).info() | {"name": path}

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        files = {f"{path}/{it.path}": it.size for it in (self._folder / path).files()}
        details = [{"name": name, "size": size, "type": "file"} for name, size in files.items()]
        return details if detail else list(files)

    def rm_file(self, path: str) -> None:
        (self._folder / path).remove()

    def _open(self, path: str, mode: str = "rb", **_: Any) -> IO[bytes]:
        file = self._folder / path
        return io.BytesIO(file.read()) if "r" in mode else _StoredOnClosing(file)


class _StoredOnClosing(io.BytesIO):
    def __init__(self, file: Location) -> None:
        self._file = file

    def close(self) -> None:
        if not self.closed:
            data = self.getvalue()
            super().close()
            self._file.write(data)
