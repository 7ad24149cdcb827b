"""One GPU for all the sandboxes of a machine, which reach it by a private socket."""

import contextlib
import functools
import pickle
import selectors
import shutil
import socket
import tempfile
import threading
from collections import defaultdict
from typing import Any

from popout.backends.base import Backend, Network
from popout.backends.registry import open_backend
from popout.errors import PopoutError, temporary_space
from popout.models.registry import ModelFolder
from popout.ops.arrays import Array, Pixels

_Key = tuple[str, tuple[str, ...]]
"""A network's weights, and the feature maps that are wanted of it."""


class _Line:
    """One end of a connection on which requests and answers take turns."""

    def __init__(self, end: socket.socket) -> None:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**20)  # So a square waits whole.
        self._end, self._incoming = end, end.makefile("rb")

    def send(self, message: Any) -> None:
        self._end.sendall(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))

    def receive(self) -> Any:
        return pickle.load(self._incoming)

    def close(self) -> None:
        self._incoming.close()
        self._end.close()


_Squares = dict[_Line, Pixels | None]


class GpuServer:
    """Runs networks on a thread. What arrives during one batch is the next: no timer waits."""

    def __init__(self, models: dict[str, ModelFolder]) -> None:
        self._models, self._backend = models, functools.cache(self._open)
        with temporary_space():
            self._folder = tempfile.mkdtemp(prefix="popout-")
            self.address = f"{self._folder}/gpu"
            self._door = socket.socket(socket.AF_UNIX)
            self._door.bind(self.address)
        self._door.listen(socket.SOMAXCONN)
        self._closed, self._closer = socket.socketpair()
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self) -> None:
        self._closer.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _open(self, weights: str, feature_maps: tuple[str, ...]) -> Backend:
        return open_backend(self._models[weights].fetched().network(*feature_maps), gpu=True)

    def _serve(self) -> None:
        with selectors.DefaultSelector() as ends:
            ends.register(self._closed, selectors.EVENT_READ)
            ends.register(self._door, selectors.EVENT_READ)
            try:
                while (asked := self._gather(ends)) is not None:
                    for key, squares in asked.items():
                        for line, answer in zip(squares, self._answers(key, squares), strict=True):
                            with contextlib.suppress(OSError):
                                line.send(answer)
            finally:
                for end in ends.get_map().values():
                    (end.data or end.fileobj).close()  # type: ignore[union-attr]

    def _gather(self, ends: selectors.BaseSelector) -> dict[_Key, _Squares] | None:
        """Wait for requests, and read all that have come. None means that it is closed."""
        asked: dict[_Key, _Squares] = defaultdict(dict)
        for end, _ in ends.select():
            if end.fileobj is self._closed:
                return None
            if end.fileobj is self._door:
                client = self._door.accept()[0]
                ends.register(client, selectors.EVENT_READ, _Line(client))
                continue
            try:
                key, square = end.data.receive()
            except (EOFError, OSError, pickle.UnpicklingError):  # Its sandbox has ended.
                ends.unregister(end.fileobj).data.close()
            else:
                asked[key][end.data] = square
        return asked

    def _answers(self, key: _Key, squares: _Squares) -> list[Any]:
        """Give the network's outputs for each image, and for no image its size."""
        try:
            backend, batch = self._backend(*key), [it for it in squares.values() if it is not None]
            outputs = iter(backend.run_batch(batch) if batch else ())
        except Exception as error:
            plain = error if isinstance(error, PopoutError) else RuntimeError(repr(error))
            return [plain] * len(squares)
        return [backend.size if it is None else next(outputs) for it in squares.values()]


class GpuClient(Backend):
    """Has the server at an address run the network."""

    def __init__(self, address: str, network: Network) -> None:
        (end := socket.socket(socket.AF_UNIX)).connect(address)
        self._key, self._server = (network.sha256, network.feature_maps), _Line(end)
        self._turn = threading.Lock()
        self.size = self._ask(None)

    def run(self, square: Pixels) -> list[Array]:
        return list(self._ask(square))

    def _ask(self, square: Pixels | None) -> Any:
        with self._turn:
            self._server.send((self._key, square))
            answer = self._server.receive()
        if isinstance(answer, Exception):
            raise answer
        return answer
