"""How one place in object storage is reached: its endpoint, and as whom."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec

from popout.errors import PopoutError
from popout.storage.urls import is_web

GivenOptions = Mapping[str, str | bool] | Iterable[str] | None
"""By name, or each as "NAME=VALUE"."""


def _secret() -> Any:
    return field(default=None, repr=False)


@dataclass(frozen=True)
class StorageOptions:
    """What is not set comes from the client's own variables and files. Each store reads its own."""

    endpoint: str | None = field(default=None, repr=False)  # It may hold a password.
    anonymous: bool = False
    requester_pays: bool = False
    profile: str | None = None
    region: str | None = None
    key: str | None = _secret()
    secret: str | None = _secret()
    session_token: str | None = _secret()
    project: str | None = None
    key_file: str | None = _secret()
    account: str | None = None
    account_key: str | None = _secret()
    sas: str | None = _secret()
    token: str | None = _secret()

    @classmethod
    def parse(cls, given: "GivenOptions | Self") -> Self:
        """Check a user's options. No error repeats what was given, since that may be a secret."""
        if isinstance(given, cls):
            return given
        if isinstance(given, Mapping):
            pairs = list(given.items())
        else:
            texts: Any = [given] if isinstance(given, str) else given or ()
            pairs = [text.partition("=")[::2] for text in texts]
        values = {name.strip().replace("-", "_"): value for name, value in pairs}
        names = [it.name for it in dataclasses.fields(cls)]
        if not values.keys() <= set(names) or "" in values.values():
            raise PopoutError(f"a storage option is NAME=VALUE, with one of: {', '.join(names)}.")
        try:
            options = msgspec.convert(values, cls, strict=False)
        except msgspec.ValidationError:
            raise PopoutError(
                "the storage options anonymous and requester_pays are true or false, "
                "and the others are text."
            ) from None
        if options.endpoint and not is_web(options.endpoint):
            raise PopoutError("the storage option endpoint starts with https:// or http://.")
        if bool(options.key) != bool(options.secret):
            raise PopoutError("the storage options key and secret go together.")
        return options

    @property
    def given(self) -> set[str]:
        return {name for name, value in vars(self).items() if value}

    def scrubbed(self, text: str) -> str:
        """Take the secrets out of a text, such as a server's answer."""
        for name in ("key", "secret", "session_token", "key_file", "account_key", "sas", "token"):
            if value := getattr(self, name):
                text = text.replace(value, f"<{name}>")
        return text


NO_OPTIONS = StorageOptions()
