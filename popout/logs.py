"""Sending popout's log to a terminal, or to a caller's function."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from popout.errors import harmless


def one_line(name: str) -> str:
    """Spell a name for a terminal."""
    return harmless(name).replace("\n", "\\n")


def print_line(line: str) -> None:
    """Print a line on standard error."""
    print(line, file=sys.stderr, flush=True)


class _Forwarder(logging.Handler):
    def __init__(self, write: Callable[[str], None], level: int) -> None:
        super().__init__(level)
        self._write = write

    def emit(self, record: logging.LogRecord) -> None:
        self._write(harmless(record.getMessage()))


@contextmanager
def forward_logs(write: Callable[[str], None] | None, verbose: bool = False) -> Iterator[None]:
    """Pass each line that popout logs to `write`, and not to the application's handlers.

    `verbose` adds the debug lines, and prints on standard error if there is no `write`.
    """
    if not (write or verbose):
        yield
        return
    logger = logging.getLogger("popout")
    handler = _Forwarder(write or print_line, logging.DEBUG if verbose else logging.INFO)
    level, propagate = logger.level, logger.propagate
    logger.setLevel(min(handler.level, logger.getEffectiveLevel()))
    logger.propagate = False
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


def some_of(names: list[str], limit: int = 10) -> str:
    """Join the first few names for a message, and count the rest."""
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(one_line, names[:limit])) + rest
