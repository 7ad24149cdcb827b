"""Bringing what Ray's workers have to say of the storage to the driver's log."""

import contextlib
import threading
import time
from collections.abc import Iterator

from popout.executors.ray_internals import job_note, set_job_note
from popout.storage import patience


def post_notices() -> None:
    """On a worker: pass its lines on. One that cannot be delivered is not worth an error."""

    def post(line: str) -> None:
        with contextlib.suppress(Exception):
            set_job_note(f"{time.time()} {line}")

    patience.relay_to(post)


@contextlib.contextmanager
def collecting_notices() -> Iterator[None]:
    """On the driver: log the workers' latest line, each second."""
    ended = threading.Event()

    def collect(seen: str) -> None:
        while not ended.wait(1):
            with contextlib.suppress(Exception):
                if (note := job_note()) != seen:
                    patience.tell((seen := note).partition(" ")[2])

    collector = threading.Thread(target=collect, args=[job_note()], daemon=True)
    collector.start()
    try:
        yield
    finally:
        ended.set()
        collector.join()
