"""The errors that popout raises on purpose."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Spell out the characters that would command a terminal or reorder its text, but newlines."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


class PopoutError(Exception):
    """Something that the user can put right. The message says what happened and what to do."""

    def __str__(self) -> str:
        return harmless(super().__str__())


class UnreadableImageError(PopoutError):
    """One input cannot be used. In a run it becomes a failed row.

    The message is `cause` or `cause: detail`, so that failures can be counted by cause.
    """


class UnusableMaskError(PopoutError):
    """A corrected mask is broken, or is not of its photo's size."""


class StorageError(PopoutError):
    """A whole source or destination has failed, as opposed to one object in it."""


@contextmanager
def temporary_space() -> Iterator[None]:
    """Blame TMPDIR for a failure to use a temporary file, and not the source, OUT or an image."""
    try:
        yield
    except OSError as error:
        folder = tempfile.tempdir or "TMPDIR"
        raise PopoutError(
            f"cannot write temporary files in {folder}: {error.strerror or error}\n"
            "Make room there, or set TMPDIR to another folder. The same command then continues."
        ) from error
