"""Ending a command promptly on Ctrl-C or SIGTERM, whatever its threads are waiting for."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from popout.logs import print_line

_GRACE_S = 4.0
"""The time to store finished rows and to tidy up. What is cut off, the next run does."""
_INTERRUPTED = 130


@contextmanager
def prompt_interrupts(message: str) -> Iterator[None]:
    """On either signal, let the block unwind for a few seconds, then print and end the process."""
    ending = threading.Lock()

    def end() -> NoReturn:
        with ending:
            try:
                print_line(message)
                sys.stdout.flush()
            finally:
                os._exit(_INTERRUPTED)  # An ordinary exit would wait for every thread.

    def watch() -> None:
        # Python's handlers wait for the main thread, which may be deep in a library. This does not.
        with open(signals, "rb", buffering=0) as numbers:
            while number := numbers.read(1):
                if number[0] in (signal.SIGINT, signal.SIGTERM):
                    time.sleep(_GRACE_S)
                    end()

    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    before = signal.set_wakeup_fd(wake)
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except KeyboardInterrupt:
        end()
    finally:
        signal.set_wakeup_fd(before)
        os.close(wake)
