"""How to download. This module imports no client."""

from dataclasses import dataclass, replace
from typing import Self

from popout.errors import PopoutError
from popout.storage.urls import USER_AGENT

DOWNLOADS = 256
"""How many one worker keeps in hand. A list's hosts are slow, and some never answer."""
_HOST_REQUESTS = 64
_HOST_REQUESTS_A_WORKER = 8


@dataclass(frozen=True)
class DownloadOptions:
    """The options of `popout run` that have these names."""

    timeout: float = 30
    user_agent: str = USER_AGENT
    host_requests: int | None = None

    def __post_init__(self) -> None:
        if self.host_requests is not None and self.host_requests < 1:
            raise PopoutError("--host-requests must be above zero.")
        if not (self.user_agent.isascii() and self.user_agent.isprintable()):
            raise PopoutError("--user-agent takes one line of ASCII text.")

    @property
    def host_limit(self) -> int:
        return self.host_requests or _HOST_REQUESTS

    @property
    def patience(self) -> float:
        """The seconds for which a host may be silent."""
        return self.timeout / 3

    def shared_by(self, workers: int) -> Self:
        """Give each of several workers its part of the requests to a host."""
        least = 1 if self.host_requests else _HOST_REQUESTS_A_WORKER
        return replace(self, host_requests=max(self.host_limit // workers, least))
