"""Files that take long to make or fetch, kept for later runs on this machine."""

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Callable
from pathlib import Path


def cache_root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "popout")


def is_cached(name: str) -> bool:
    path = cache_root() / name
    return os.access(path, os.R_OK) and path.stat().st_size > 0


def cached(name: str, make: Callable[[], bytes]) -> bytes:
    """What `make` returns, made once: the machine's other workers wait for the first.

    The file starts with its own hash, so a torn one is made again. So is one that cannot be kept.
    """
    path = cache_root() / name
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context(open(path, "ab")), fcntl.LOCK_EX)
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
            digest, data = file.read(32), file.read()
            if hashlib.sha256(data).digest() == digest:
                return data
        data = make()
        with contextlib.suppress(OSError):
            path.write_bytes(hashlib.sha256(data).digest() + data)
        return data
