"""One GPU for all the sandboxes of a machine, which reach it by a private socket."""

import contextlib
import functools
import pickle
import shutil
import socket
import tempfile
import threading
from collections import defaultdict
from multiprocessing.connection import Client, Connection, wait
from typing import Any

from popout.backends.base import Backend, Network
from popout.backends.registry import open_backend
from popout.errors import PopoutError, temporary_space
from popout.models.registry import ModelFolder
from popout.ops.arrays import Array, Pixels

_Key = tuple[str, tuple[str, ...]]
"""A network's weights, and the feature maps that are wanted of it."""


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
        clients: list[Any] = []
        try:
            while self._closed not in (ready := wait([self._closed, self._door, *clients])):
                asked: dict[_Key, dict[Connection, Pixels | None]] = defaultdict(dict)
                for end in ready:
                    if not isinstance(end, Connection):
                        clients.append(Connection(self._door.accept()[0].detach()))
                        continue
                    try:
                        key, square = end.recv()
                    except (EOFError, OSError):  # Its sandbox has ended.
                        clients.remove(end)
                    else:
                        asked[key][end] = square
                for key, squares in asked.items():
                    for end, answer in zip(squares, self._answers(key, squares), strict=True):
                        with contextlib.suppress(OSError):
                            end.send_bytes(pickle.dumps(answer, pickle.HIGHEST_PROTOCOL))
        finally:
            for each in (self._closed, self._door, *clients):
                each.close()

    def _answers(self, key: _Key, squares: dict[Connection, Pixels | None]) -> list[Any]:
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
        self._key, self._server = (network.sha256, network.feature_maps), Client(address)
        self._turn = threading.Lock()
        self.size = self._ask(None)

    def run(self, square: Pixels) -> list[Array]:
        return list(self._ask(square))

    def _ask(self, square: Pixels | None) -> Any:
        with self._turn:
            self._server.send_bytes(pickle.dumps((self._key, square), pickle.HIGHEST_PROTOCOL))
            answer = self._server.recv()
        if isinstance(answer, Exception):
            raise answer
        return answer
