"""An object that is read as a file."""

import io
import os
from typing import Any

from popout.storage.stores.base import ObjectStore

BLOCK = 8 * 2**20


class RangedFile(io.RawIOBase):
    """Fetches a block at a time, and keeps the last. Each request outlasts an outage by itself."""

    def __init__(self, store: ObjectStore, path: str, size: int) -> None:
        self._store, self._path, self._size = store, path, size
        self._position, self._start, self._block = 0, 0, memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        start = self._position
        if start >= self._size:
            return 0
        if not 0 <= start - self._start < len(self._block):
            end = min(start + max(BLOCK, len(buffer)), self._size)
            data = self._store.ask(self._path, lambda: self._store.read(self._path, start, end))
            self._start, self._block = start, memoryview(data)
        part = self._block[start - self._start :][: len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)
