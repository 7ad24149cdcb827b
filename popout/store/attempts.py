"""The attempts at a shard, which narrow one that ends its workers to the image that does it.

Kubernetes ends a whole pod that runs out of memory, and Ray would send the shard on without end.
"""

from popout.storage.fencing import Claim
from popout.storage.location import Location

_BOLD = 2
"""How many attempts may be lost, as on spot nodes, before images are taken one at a time."""
STRIKES = 3
"""An image is blamed after so many. Others were in hand on the same machine when it died."""


class Attempt:
    """Takes a shard from whoever had it. Its `fence` closes when another does the same."""

    def __init__(self, file: Location) -> None:
        self._claim = Claim(file)
        self.fence = self._claim.fence
        before = self._claim.notes() or {"number": 0, "strikes": []}
        self._number: int = before["number"] + 1
        self._strikes: list[str] = before["strikes"]
        self._claim.take({"number": self._number, "strikes": self._strikes})

    @property
    def is_careful(self) -> bool:
        return self._number > _BOLD

    def may_begin(self, path: str) -> bool:
        """Tell whether to work on an input. If it is careful, a loss now counts against that."""
        if self._strikes.count(path) >= STRIKES:
            self._number = 1
            self._claim.note({"number": self._number, "strikes": self._strikes})
            return False
        if self.is_careful:
            self._claim.note({"number": self._number, "strikes": [*self._strikes, path]})
        return True
