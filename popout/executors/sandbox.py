"""A child process for work that may crash or hang, such as decoding a stranger's file."""

import contextlib
import functools
import os
import pickle
import pkgutil
import signal
import subprocess
import sys
from collections.abc import Callable
from io import BufferedReader
from typing import IO, Any

from popout.errors import PopoutError, UnreadableImageError

_ATTEMPTS = 3
"""A child that was killed from outside costs one attempt, and blames no input."""
_TIMED_OUT = -signal.SIGALRM
_LONGEST = 1e8
"""Seconds that every system's timer can hold."""
_QUESTION = "a question follows"
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_REUSE_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**26), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
"""glibc would hand each image's arrays back to the kernel, and fault in new pages for the next."""


class Sandbox:
    """Calls `factory(*arguments)` in a child, and then calls what that returns, once a request.

    `factory` is a name, `module:attribute`, so that the parent need not import it. The child ends
    when its parent does, because its input closes. What the child `ask`s, `answer` is called with.
    """

    def __init__(
        self, factory: str, *arguments: Any, answer: Callable[[Any], Any] | None = None
    ) -> None:
        self._setup, self._answer = (factory, arguments), answer
        self._closed = self._ready = False
        self._start()

    def call(self, seconds: float, *request: Any) -> Any:
        """Raises `UnreadableImageError` if this request ends one fresh child after another."""
        endings: list[int] = []
        while len(endings) < _ATTEMPTS and endings.count(_TIMED_OUT) < 2:
            try:
                if not self._ready:
                    self._ready = self._exchange(self._setup)
                return self._exchange((seconds, request))
            except (EOFError, BrokenPipeError, pickle.UnpicklingError):
                was_ready = self._ready
                endings.append(self._stop())
                if self._closed:
                    raise PopoutError("the run has stopped.") from None
                self._start()
        if not was_ready:
            raise PopoutError(f"a worker process ends as it starts, with status {endings[-1]}.")
        if endings[-1] == _TIMED_OUT:
            raise UnreadableImageError(
                "timed out: it hung the decoder twice; --timeout allows more time"
            )
        ending = signal.strsignal(-endings[-1]) if endings[-1] < 0 else f"status {endings[-1]}"
        raise UnreadableImageError(f"crashed: it ended the decoder {_ATTEMPTS} times ({ending})")

    def close(self) -> None:
        """May be called while another thread waits in `call`."""
        self._closed = True
        self._stop()

    def _start(self) -> None:
        self._ready = False
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ
            | _ONE_THREAD
            | _REUSE_MEMORY
            | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )

    def _exchange(self, message: Any) -> Any:
        assert self._child.stdin is not None
        assert self._child.stdout is not None
        _send(message, self._child.stdin)
        while (reply := pickle.load(self._child.stdout)) == _QUESTION:
            assert self._answer is not None
            _send(self._answer(pickle.load(self._child.stdout)), self._child.stdin)
        if isinstance(reply, PopoutError):
            raise reply
        return reply

    def _stop(self) -> int:
        self._child.kill()  # A child that has already ended keeps its own status.
        with contextlib.suppress(BrokenPipeError), self._child:
            pass
        return self._child.wait()


def allow(seconds: float) -> None:
    """In the child: set this request's deadline. The kernel keeps it, even if C code hangs."""
    signal.setitimer(signal.ITIMER_REAL, min(seconds, _LONGEST))


def ask(question: Any) -> Any:
    """In the child, during a request: have the parent compute something."""
    requests, replies = _pipes()
    _send(_QUESTION, replies)
    _send(question, replies)
    return pickle.load(requests)


@functools.cache
def _pipes() -> tuple[BufferedReader, IO[bytes]]:
    """In the child: its ends of the two pipes."""
    ends = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must stay out of the replies.
    return ends


def _send(message: Any, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    # The alarm must end this process, whatever the parent does with its own.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    requests, replies = _pipes()
    function: Any = None
    reply: Any
    while requests.peek(1):
        head, arguments = pickle.load(requests)
        try:
            if function is None:
                function, reply = pkgutil.resolve_name(head)(*arguments), True
            else:
                allow(head)
                reply = function(*arguments)
        except PopoutError as error:
            reply = error
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            reply = (
                UnreadableImageError(cause)
                if function
                else PopoutError(f"a worker cannot start: {cause}")
            )
        signal.setitimer(signal.ITIMER_REAL, 0)
        _send(reply, replies)


if __name__ == "__main__":
    # By its own name, so that `ask` and the server share one copy of this module.
    pkgutil.resolve_name("popout.executors.sandbox:serve")()
