"""Sending images to sandboxes. This side imports no decoder."""

import functools
import threading
from typing import Any, NamedTuple

from popout.executors.sandbox import SandboxPool
from popout.models.registry import ModelFolder
from popout.outputs.base import EncodedFile, Row
from popout.outputs.registry import Outputs


class Request(NamedTuple):
    image: Any
    """A file's bytes, a PIL image or an array."""
    name: str
    """The file's name, whose suffix may say that it is camera RAW."""
    outputs: Outputs
    mask: bytes | None = None
    """A stored or corrected mask, to use in place of the model."""
    confidence: float | None = None
    """That of the stored mask. A correction's is computed from its levels."""
    size: tuple[int, int] | None = None
    """The image's width and height. With these and a mask, crop windows need no image."""


class Result(NamedTuple):
    row: Row
    files: dict[str, EncodedFile]
    """By the name of the output."""


class ProcessorPool:
    """Processes images from any number of threads, each in a sandbox and under a deadline.

    A call raises `UnreadableImageError` for a bad image, `UnusableMaskError` for a bad mask, and
    anything else only for a fault that is not the image's.
    """

    def __init__(self, model: ModelFolder, cores: int, gpu: bool, timeout: float) -> None:
        self._model, self._timeout = model.fetched(), timeout
        self._loading = threading.Lock()
        self._backend = functools.cache(self._open_on_gpu)
        # While one sandbox waits for the GPU, another has its core. Those that wait are a batch.
        self.size = cores * (2 if gpu else 1)
        setup = "popout.processor.image:ImageProcessor", (self._model, timeout, gpu)
        self._sandboxes = SandboxPool(self.size, *setup, self._run_network)

    def __call__(self, request: Request) -> Result:
        result: Result = self._sandboxes.call(request, self._timeout)
        return result

    def start_first(self) -> None:
        """Have one sandbox load the model now, while the caller goes on."""
        self._sandboxes.start_first()

    def close(self) -> None:
        self._sandboxes.close()

    def _run_network(self, feature_maps: tuple[str, ...], square: Any) -> Any:
        """Answer a sandbox with the network's outputs or, for no image, with its size."""
        with self._loading:
            backend = self._backend(feature_maps)
        return backend.size if square is None else backend.run(square)

    def _open_on_gpu(self, feature_maps: tuple[str, ...]) -> Any:
        from popout.backends.registry import open_backend

        return open_backend(self._model.network(*feature_maps), gpu=True)
