"""Riding out a storage's outages, and slowing down when it asks for that."""

import contextlib
import itertools
import logging
import math
import random
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar

logger = logging.getLogger(__name__)

OUTAGE_S = 300.0
"""How long a request is tried again."""
FIRST_CONTACT_S = 3.0
"""The same for a server that has never answered, whose address is more likely wrong."""
_BUSY_FACTOR = 12
"""A throttled request waits so many times longer, as long as others get through."""
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 3.0
_QUIET_S, _REPEAT_S = 1.0, 60.0

_first_contact: ContextVar[bool] = ContextVar("first_contact", default=False)
_told: dict[str, float] = {}
_write: Callable[[str], None] = logger.info


class UnavailableError(OSError):
    """A request has failed in a way that may pass."""


class UnreachableError(UnavailableError):
    """It got no answer."""


class BusyError(UnavailableError):
    """The server is overloaded, or asks for fewer requests."""


@contextlib.contextmanager
def as_first_contact() -> Iterator[None]:
    """Give up soon on a server that cannot be reached, though another process has reached it."""
    before = _first_contact.set(True)
    try:
        yield
    finally:
        _first_contact.reset(before)


class Patience:
    """Repeats the requests to one server. A fixed number of threads that back off is less load."""

    def __init__(self) -> None:
        self.has_answered = False
        self._succeeded = self._gave_up = -math.inf
        self._owes_all_clear = False

    def __call__[Result](self, request: Callable[[], Result], place: str) -> Result:
        """Make a request until it is answered. `place` names it in the log."""
        began = time.monotonic()
        for attempt in itertools.count():
            try:
                result = request()
            except UnavailableError as error:
                self.has_answered |= not isinstance(error, UnreachableError)
                if self._is_spent(error, began):
                    self._gave_up = time.monotonic()
                    raise
                self._tell(error, place, began)
                longest = min(_FIRST_PAUSE_S * 2 ** min(attempt, 16), _LONGEST_PAUSE_S)
                time.sleep(random.uniform(0, longest))
            except (FileNotFoundError, PermissionError):
                self._note_answer(place, attempt)
                raise
            else:
                break
        self._note_answer(place, attempt)
        return result

    def _is_spent(self, error: UnavailableError, began: float) -> bool:
        now = time.monotonic()
        if self._gave_up > began:  # The run is ending, and waits for this thread.
            return True
        is_new = isinstance(error, UnreachableError) and (
            _first_contact.get() or not self.has_answered
        )
        is_tidying_up = self._succeeded < self._gave_up and now - self._gave_up < _REPEAT_S
        if is_new or is_tidying_up:
            return now - began > min(FIRST_CONTACT_S, OUTAGE_S)
        lets_some_through = isinstance(error, BusyError) and now - self._succeeded < OUTAGE_S
        return now - began > OUTAGE_S * (_BUSY_FACTOR if lets_some_through else 1)

    def _tell(self, error: UnavailableError, place: str, began: float) -> None:
        if time.monotonic() - began < _QUIET_S or not self.has_answered or _first_contact.get():
            return
        if isinstance(error, BusyError):
            tell(f"{place} is busy ({error}). Slowing down")
        else:
            self._owes_all_clear, minutes = True, f"{OUTAGE_S / 60:g} minutes"
            tell(f"{place} is not answering ({error}). Trying again for up to {minutes}")

    def _note_answer(self, place: str, attempt: int) -> None:
        self.has_answered, self._succeeded = True, time.monotonic()
        if attempt and self._owes_all_clear:
            self._owes_all_clear = False
            tell(f"{place} answers again")


def tell(line: str) -> None:
    """Log a line, but its gist at most once a minute."""
    gist, now = line.partition(" (")[0], time.monotonic()
    if now - _told.get(gist, -math.inf) > _REPEAT_S:
        _told[gist] = now
        _write(line)


def relay_to(write: Callable[[str], None]) -> None:
    """Send this process's lines elsewhere, since nobody reads its log."""
    global _write
    _write = write
