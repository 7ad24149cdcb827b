"""Files that take long to make or fetch, kept for later runs on this machine."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path


def cache_root() -> Path:
    """Return popout's cache folder, which has the same name on every system."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "popout")


def is_cached(name: str) -> bool:
    """Tell whether the cache has this file, without checking its contents."""
    return os.access(cache_root() / name, os.R_OK)


def cached(name: str, make: Callable[[], bytes]) -> bytes:
    """Return what `make` returns, made once: the machine's other workers wait for the first.

    The file starts with its own hash, so a torn one is made again. So is one that cannot be kept.
    """
    path = cache_root() / name
    if data := _read_verified(path):
        return data
    from filelock import FileLock

    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            stack.enter_context(FileLock(f"{path}.lock"))
        if not (data := _read_verified(path)):
            data = make()
            with contextlib.suppress(OSError):
                path.write_bytes(hashlib.sha256(data).digest() + data)
    return data


def _read_verified(path: Path) -> bytes | None:
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        digest, data = file.read(32), file.read()
        if hashlib.sha256(data).digest() == digest:
            return data
    return None
