"""A pool of child processes, for work that may crash or hang, such as decoding a stranger's file.

Pools built on `multiprocessing` would run the caller's script again in each child.
"""

import contextlib
import functools
import gc
import os
import pickle
import pkgutil
import queue
import re
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from io import BufferedReader
from typing import IO, Any

from popout.errors import PopoutError, UnreadableImageError

_ATTEMPTS = 3
"""A child that was killed from outside costs one attempt, and blames no input."""
_TIMED_OUT = -signal.SIGALRM
_MAX_DEADLINE_S = 1e8
"""The longest that every system's timer can hold."""
_LONG_REQUEST_S = 0.2
"""After one, garbage is collected: a decoder's cycles of references may hold a huge file."""
_CALL, _RETURN, _RAISE = range(3)
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_REUSE_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**26), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
"""glibc would hand each image's arrays back to the kernel, and fault in new pages for the next."""
_INHERITED = re.compile(
    r"PATH|HOME|TMPDIR|XDG_CACHE_HOME|LANG|LC_\w+|TZ|GLIBC_TUNABLES|(DY)?LD_\w+"
    r"|HF_(HOME|HUB_CACHE|HUB_OFFLINE)"
    r"|PYTHON(HOME|UTF8|HASHSEED|MALLOC|WARNINGS|DONTWRITEBYTECODE|PYCACHEPREFIX|NOUSERSITE)"
    r"|(NUMBA|NPY|ORT|OPENCV|ONEDNN|DNNL|OV|OMP|KMP|MALLOC)_\w+"
)
"""All that a child gets of the environment. Any other variable may be a credential."""


class SandboxPool:
    """Calls `factory(*arguments)` in each child, and then what that returns, once a request.

    `factory` is a name, `module:attribute`, so that the parent need not import it. `callback`
    answers the children's `call_parent`. A child starts when it is first needed, and ends when
    its parent does, because its input closes.
    """

    def __init__(
        self,
        size: int,
        factory: str,
        arguments: tuple[Any, ...],
        callback: Callable[..., Any] = lambda: None,
        trusted: bool = False,
    ) -> None:
        """`trusted` children get the whole environment, with its credentials."""
        self._is_trusted = trusted
        self._setup, self._callback, self._closed = (factory, arguments), callback, False
        self._children: list[subprocess.Popen[bytes] | None] = [None] * size
        self._ready: set[int] = set()
        self._idle: queue.LifoQueue[int] = queue.LifoQueue()
        for slot in reversed(range(size)):
            self._idle.put(slot)

    def start_first(self) -> None:
        """Have the first child set itself up now, while the caller goes on."""
        self._child(0)

    def call(self, request: Any, seconds: float) -> Any:
        """Serve a request in the next free child, within a deadline that the child may change.

        Raises `UnreadableImageError` if the request ends one fresh child after another.
        """
        slot = self._idle.get()
        try:
            return self._call(slot, request, seconds)
        finally:
            self._idle.put(slot)

    def close(self) -> None:
        """End the children. Other threads may be waiting in `call`."""
        self._closed = True
        for child in filter(None, self._children):
            _stop(child)

    def _call(self, slot: int, request: Any, seconds: float) -> Any:
        endings: list[int] = []
        while len(endings) < _ATTEMPTS and endings.count(_TIMED_OUT) < 2:
            child, ready = self._child(slot), slot in self._ready
            try:
                self._check_open()  # `close` may have missed a child that was just starting.
                if not ready:
                    _unwrap(*self._receive(child))
                    ready = True
                    self._ready.add(slot)
                _send((seconds, request), child.stdin)
                reply = self._receive(child)
            except BaseException as error:  # The child is dead, unusable or in mid-request.
                self._children[slot] = None
                endings.append(_stop(child))
                if not isinstance(error, EOFError | BrokenPipeError | pickle.UnpicklingError):
                    raise
            else:
                return _unwrap(*reply)
        self._check_open()
        if not ready:
            raise PopoutError(f"a worker process ends as it starts, with status {endings[-1]}.")
        if endings[-1] == _TIMED_OUT:
            raise UnreadableImageError(
                "timed out: it hung the decoder twice; --timeout allows more time"
            )
        ending = signal.strsignal(-endings[-1]) if endings[-1] < 0 else f"status {endings[-1]}"
        raise UnreadableImageError(f"crashed: it ended the decoder {_ATTEMPTS} times ({ending})")

    def _check_open(self) -> None:
        if self._closed:
            raise PopoutError("the run has stopped.")

    def _child(self, slot: int) -> subprocess.Popen[bytes]:
        self._check_open()
        if not (child := self._children[slot]):
            self._ready.discard(slot)
            child = self._children[slot] = _start(self._is_trusted)
            with contextlib.suppress(BrokenPipeError):  # Its reply will be missed.
                _send(self._setup, child.stdin)
        return child

    def _receive(self, child: subprocess.Popen[bytes]) -> tuple[int, Any]:
        assert child.stdout is not None
        while True:
            kind, value = pickle.load(child.stdout)
            if kind != _CALL:
                return kind, value
            _send(self._callback(*value), child.stdin)


def _unwrap(kind: int, value: Any) -> Any:
    if kind == _RAISE:
        raise value
    return value


def _start(trusted: bool) -> subprocess.Popen[bytes]:
    path = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    inherited = {
        name: value for name, value in os.environ.items() if trusted or _INHERITED.fullmatch(name)
    }
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=inherited | _ONE_THREAD | _REUSE_MEMORY | path,
    )


def _stop(child: subprocess.Popen[bytes]) -> int:
    child.kill()  # A child that has already ended keeps its own status.
    with contextlib.suppress(BrokenPipeError), child:
        pass
    return child.wait()


def set_deadline(seconds: float) -> None:
    """In a child: set this request's deadline. The kernel keeps it, even if C code hangs."""
    signal.setitimer(signal.ITIMER_REAL, min(seconds, _MAX_DEADLINE_S))


def call_parent(*arguments: Any) -> Any:
    """In a child: call the pool's callback in the parent, and return its result."""
    requests, replies = _pipes()
    _send((_CALL, arguments), replies)
    return pickle.load(requests)


@functools.cache
def _pipes() -> tuple[BufferedReader, IO[bytes]]:
    """In a child: open its ends of the two pipes."""
    ends = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must stay out of the replies.
    return ends


def _send(message: Any, pipe: IO[bytes] | None) -> None:
    assert pipe is not None
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def serve() -> None:
    """In a child: answer the parent's requests until it closes the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    # The alarm must end this process, whatever the parent does with its own.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    requests, replies = _pipes()
    function: Any = None
    reply: tuple[int, Any]
    while requests.peek(1):
        began = time.monotonic()
        try:
            if function is None:
                factory, arguments = pickle.load(requests)
                function, reply = pkgutil.resolve_name(factory)(*arguments), (_RETURN, None)
                gc.freeze()  # Later collections then pass over all that is loaded.
            else:
                seconds, request = pickle.load(requests)
                set_deadline(seconds)
                reply = _RETURN, function(request)
        except PopoutError as error:
            reply = _RAISE, error
        except Exception:  # A bug is not a bad image.
            reply = _RAISE, RuntimeError(f"a worker process failed:\n{traceback.format_exc()}")
        set_deadline(0)
        _send(reply, replies)
        request, reply = None, (_RETURN, None)  # An idle child holds no image.
        if time.monotonic() - began > _LONG_REQUEST_S:
            gc.collect()


if __name__ == "__main__":
    # By its own name, so that `call_parent` and the server share one copy of this module.
    pkgutil.resolve_name("popout.executors.sandbox:serve")()
