"""Keeping a process that was cut off, and has been replaced, from writing when it returns."""

import contextlib
import math
import threading
import time
import uuid
from collections.abc import Callable
from typing import Any

from popout.errors import PopoutError
from popout.storage.location import Location

FRESH_S = 5.0
"""How long an answer holds. A process is replaced only after a silence several times as long."""


class ReplacedError(PopoutError):
    """Another process has taken this one's work."""


class Fence:
    """For `Location.fenced`. It raises unless `is_ours` has said so within the last few seconds."""

    def __init__(self, is_ours: Callable[[], bool], message: str) -> None:
        self._is_ours, self._message = is_ours, message
        self._asked, self._lock, self.is_closed = -math.inf, threading.Lock(), False

    def __call__(self) -> None:
        with self._lock:
            # The monotonic clock stands still while a laptop sleeps.
            while not self.is_closed and abs((now := time.time()) - self._asked) > FRESH_S:
                if not self._is_ours():
                    self.is_closed = True
                self._asked = now
        if self.is_closed:
            raise ReplacedError(self._message)


class Claim:
    """A file that names who does a piece of work now. The last to take it has it."""

    def __init__(self, file: Location) -> None:
        self._owner = uuid.uuid4().hex
        self.fence = Fence(
            lambda: self._read().get("owner") == self._owner, "another worker has taken over."
        )
        self._file = file

    def notes(self) -> Any:
        """Read what the last owner noted, or None if there was none."""
        return self._read().get("notes")

    def take(self, notes: Any = None) -> None:
        self._file.write_json({"owner": self._owner, "notes": notes})

    def note(self, notes: Any) -> None:
        self._file.fenced(self.fence).write_json({"owner": self._owner, "notes": notes})

    def _read(self) -> dict[str, Any]:
        with contextlib.suppress(FileNotFoundError, ValueError):  # It is absent or damaged.
            return dict(self._file.read_json())
        return {}
