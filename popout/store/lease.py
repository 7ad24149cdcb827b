"""One run at a time in a folder, on any storage that lists what was just written.

Each contender writes a claim of its own, and then looks at the others'. Of two that overlap, at
least one sees the other. So no create-only write is needed, which S3 servers disagree about.
"""

import contextlib
import os
import socket
import threading
import time
import uuid
from typing import Any, Self

import psutil

from popout.errors import PopoutError
from popout.storage.location import Location, is_storage_failure

HEARTBEAT_S = 5.0
LEASE_TTL_S = 30.0
"""Seconds after which a claim that is not renewed counts as dead."""


class Lease:
    def __init__(self, folder: Location, what: str) -> None:
        self._folder, self._what = folder, what
        self._file = folder / f"{uuid.uuid4().hex}.json"
        self._released, self._lost = threading.Event(), False
        self._heart = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        self._write(held=False)
        try:
            self._outlast_rivals()
            self._write(held=True)
        except BaseException:
            self._file.remove()
            raise
        self._heart.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._heart.join()
        # A claim that cannot be removed expires, and must not hide the error that ended the run.
        with contextlib.suppress(Exception):
            self._file.remove()

    def check(self) -> None:
        if self._lost:
            raise PopoutError(
                f"another run took over {self._what} while this one was not responding."
            )

    def _write(self, held: bool) -> None:
        owner = {
            "host": socket.gethostname(),
            "machine": _machine(),
            "pid": os.getpid(),
            "born": _birth(os.getpid()),
        }
        self._file.write_json(owner | {"held": held, "renewed": time.time()})

    def _beat(self) -> None:
        while not self._lost and not self._released.wait(HEARTBEAT_S):
            try:
                self._lost = not self._file.exists()
                if not self._lost:
                    self._write(held=True)
            except Exception as error:
                if not is_storage_failure(error):
                    raise

    def _outlast_rivals(self) -> None:
        first_seen: dict[str, tuple[dict[str, Any], float]] = {}
        while rivals := {
            name: claim for name, claim in _claims(self._folder).items() if name != self._file.name
        }:
            for name, claim in rivals.items():
                earlier, since = first_seen.setdefault(name, (claim, time.monotonic()))
                alive = True if claim != earlier else _is_alive(claim)
                # Of two contenders that are both still waiting, the one with the lower name stays.
                if alive and (claim["held"] or name < self._file.name):
                    raise PopoutError(
                        f"{self._what} is in use by another run "
                        f"(process {claim['pid']} on {claim['host']}).\n"
                        "Wait for it, stop it, or choose another folder."
                    )
                if alive is False or time.monotonic() - since > LEASE_TTL_S + HEARTBEAT_S * (
                    not claim["held"]
                ):
                    (self._folder / name).remove()
            time.sleep(0.1)


def is_held(folder: Location) -> bool:
    """Whether a run seems to be under way. For another machine, this relies on its clock."""
    states = (
        (_is_alive(claim), time.time() - claim["renewed"]) for claim in _claims(folder).values()
    )
    return any(age < LEASE_TTL_S if alive is None else alive for alive, age in states)


def _claims(folder: Location) -> dict[str, dict[str, Any]]:
    claims = {}
    for file in folder.files():
        if file.path.endswith(".json"):
            with contextlib.suppress(FileNotFoundError):
                claims[file.path] = (folder / file.path).read_json()
    return claims


def _is_alive(claim: dict[str, Any]) -> bool | None:
    """None when the owner is out of sight: on another host, or in another container."""
    return _birth(claim["pid"]) == claim["born"] if claim["machine"] == _machine() else None


def _machine() -> str:
    """Names the processes that this one can see. Containers may share a host name."""
    namespace = "/proc/self/ns/pid"
    return f"{socket.gethostname()} {os.readlink(namespace) if psutil.LINUX else ''}"


def _birth(pid: int) -> int | None:
    """When a live process began, in centiseconds from boot: a process id alone may be reused."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return round(100 * (process.create_time() - psutil.boot_time()))
    except psutil.NoSuchProcess:
        return None
