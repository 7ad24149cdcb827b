"""The errors that popout raises on purpose."""


class PopoutError(Exception):
    """Something that the user can put right. The message says what happened and what to do."""


class UnreadableImageError(PopoutError):
    """One input cannot be used. In a run it becomes a failed row.

    The message is `cause` or `cause: detail`, so that failures can be counted by cause.
    """


class UnusableMaskError(PopoutError):
    """A corrected mask is broken, or is not of its photo's size."""


class StorageError(PopoutError):
    """A whole source or destination has failed, as opposed to one object in it."""
