"""Sharing a machine's memory among the images that its sandboxes have in work."""

import fcntl
import functools
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from popout.errors import UnreadableImageError, temporary_space

_SLOT = 2**25
"""Memory is shared in parts of this size. An image that needs less takes none."""
_AT_REST = 600_000_000
"""What a command and one sandbox hold without any image."""


@functools.cache
def memory_limit(root: Path = Path("/")) -> int:
    """Find the memory that this process may use: the machine's, or the lowest cgroup limit."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    with suppress(OSError):  # Only Linux has cgroups.
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            # In a container, the group's own folder may be the root.
            for folder in (own := Path(group.lstrip("/")), *own.parents):
                with suppress(OSError, ValueError):  # It is absent, or says "max".
                    file = root / "sys/fs/cgroup" / controllers / folder / name
                    limits.append(int(file.read_text()))
    return min(limits)


@contextmanager
def reserved(size: float) -> Iterator[None]:
    """Wait until images that need `size` bytes, with this one, fit in half of the memory.

    One that needs more than half runs alone. Each slot is a lock on one byte of an empty file, so
    it counts across the workers and runs on a machine, and the kernel frees it after a crash.
    """
    limit = memory_limit()
    if size < _SLOT:
        yield
        return
    if size + _AT_REST > limit:
        raise UnreadableImageError(
            f"too large: it needs about {(size + _AT_REST) / 1e9:.1f} GB of memory, "
            f"and there are {limit / 1e9:.1f}"
        )
    slots = limit // 2 // _SLOT
    wanted = min(round(size / _SLOT), slots)
    with temporary_space():
        name = Path(tempfile.gettempdir(), f"popout-memory-{os.getuid()}-{slots}")
        file = os.open(name, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        # One byte more is the queue: while a large image waits, no smaller one overtakes it.
        fcntl.lockf(file, fcntl.LOCK_EX, 1, slots)
        while not any(_take(file, wanted, first) for first in range(0, slots - wanted + 1, wanted)):
            time.sleep(0.02)
        fcntl.lockf(file, fcntl.LOCK_UN, 1, slots)
        yield
    finally:
        os.close(file)


def _take(file: int, count: int, first: int) -> bool:
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, count, first)
    except (BlockingIOError, PermissionError):
        return False
    return True
