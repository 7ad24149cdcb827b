"""One run at a time in a folder, on any storage that lists what was just written.

Each contender writes a claim of its own, and then looks at the others'. Of two that overlap, at
least one sees the other. So no create-only write is needed, which S3 servers disagree about.
"""

import contextlib
import fcntl
import logging
import os
import re
import shutil
import socket
import tempfile
import threading
import time
import uuid
from pathlib import Path
from typing import Self

import msgspec

from popout.errors import PopoutError, temporary_space
from popout.storage.fencing import Fence, ReplacedError
from popout.storage.location import Location, is_storage_failure

logger = logging.getLogger(__name__)

HEARTBEAT_S = 5.0
LEASE_TTL_S = 30.0
"""After so long without a heartbeat, a claim from another machine counts as dead."""


class _Claim(msgspec.Struct):
    host: str
    pid: int
    held: bool
    renewed: float


class Lease:
    """Holds a folder for one run. `what` names it in errors."""

    def __init__(self, folder: Location, what: str) -> None:
        self._folder, self._what, self._name = folder, what, uuid.uuid4().hex
        self._file = folder / f"{self._name}.json"
        self._released = threading.Event()
        self._taken = f"another run took over {what} while this one was not responding."
        self.fence = Fence(self._file.exists, self._taken)
        """Stops this run's writes once another has removed its claim."""
        with temporary_space():
            self.workspace = _workspace(self._name)
        """A private folder on this machine. After a kill, the next run here removes it."""

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            with temporary_space():
                self.workspace.mkdir(0o700)
                stack.callback(shutil.rmtree, self.workspace, ignore_errors=True)
                lock = stack.enter_context(open(self.workspace / "lock", "wb"))
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._write(held=False)
            stack.callback(self._withdraw)
            self._wait_for_rivals()
            self._write(held=True)
            heart = threading.Thread(target=self._beat, daemon=True)
            heart.start()
            stack.callback(heart.join)
            stack.callback(self._released.set)
            self._release = stack.pop_all().close
        return self

    def __exit__(self, *_: object) -> None:
        self._release()

    def check(self) -> None:
        """Raise if another run has taken the folder."""
        if self.fence.is_closed:
            raise PopoutError(self._taken)

    def _write(self, held: bool, renews: bool = False) -> None:
        claim = _Claim(socket.gethostname(), os.getpid(), held, time.time())
        (self._file.fenced(self.fence) if renews else self._file).write(msgspec.json.encode(claim))

    def _withdraw(self) -> None:
        # A claim that cannot be removed expires, and must not hide the error that ended the run.
        with contextlib.suppress(Exception):
            self._file.remove()

    def _beat(self) -> None:
        while not self._released.wait(HEARTBEAT_S):
            try:
                if not self._file.exists():
                    self.fence.is_closed = True
                self._write(held=True, renews=True)
            except ReplacedError:
                return
            except Exception as error:
                if not is_storage_failure(error):
                    raise

    def _wait_for_rivals(self) -> None:
        first_seen: dict[str, tuple[_Claim, float]] = {}
        while rivals := {n: claim for n, claim in _claims(self._folder).items() if n != self._name}:
            for name, claim in rivals.items():
                alive = _is_alive(name)
                if claim and alive is None and name not in first_seen:
                    logger.info("waiting to see whether the run on %s is alive", claim.host)
                if claim and alive is not False:
                    earlier, since = first_seen.setdefault(name, (claim, time.monotonic()))
                    # Of two contenders that are both still waiting, the lower name stays.
                    if (alive or claim != earlier) and (claim.held or name < self._name):
                        raise PopoutError(
                            f"{self._what} is in use by another run "
                            f"(process {claim.pid} on {claim.host}).\n"
                            "Wait for it, stop it, or choose another folder."
                        )
                    if time.monotonic() - since < LEASE_TTL_S + HEARTBEAT_S * (not claim.held):
                        continue
                (self._folder / f"{name}.json").remove()
                if alive is False:
                    shutil.rmtree(_workspace(name), ignore_errors=True)
            time.sleep(0.1)


def is_held(folder: Location) -> bool:
    """Tell whether a run seems to be under way. For another machine, this relies on its clock."""
    states = ((_is_alive(name), claim) for name, claim in _claims(folder).items())
    return any(
        claim and time.time() - claim.renewed < LEASE_TTL_S if alive is None else alive
        for alive, claim in states
    )


def _claims(folder: Location) -> dict[str, _Claim | None]:
    """Read the claims by name. A damaged one is None."""
    claims: dict[str, _Claim | None] = {}
    for file in folder.files():
        if match := re.fullmatch(r"(\w+)\.json", file.path):
            try:
                claims[match[1]] = msgspec.json.decode((folder / file.path).read(), type=_Claim)
            except msgspec.DecodeError:
                claims[match[1]] = None
            except FileNotFoundError:
                pass
    return claims


def _workspace(name: str) -> Path:
    return Path(tempfile.gettempdir(), f"popout-{name}")


def _is_alive(name: str) -> bool | None:
    """Test the lock that a claim's owner holds on its own machine. None if that is out of sight.

    Host names and process ids prove nothing: cloned machines and containers share them.
    """
    try:
        with open(_workspace(name) / "lock", "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return None
    return False
