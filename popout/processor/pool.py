"""Sending images to sandboxes. This side imports no decoder."""

import functools
import threading
from typing import Any, NamedTuple

from popout.executors.sandbox import SandboxPool
from popout.models.escalation import Escalation, in_use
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
    weights: str | None = None
    """Those that made the stored mask or, without one, of the model that is to make it."""
    faces: list[dict[str, int]] | None = None
    """Those that were found with the stored mask."""


class Result(NamedTuple):
    row: Row
    """It names the model, if one made the mask."""
    files: dict[str, EncodedFile]
    """By the name of the output."""


class ProcessorPool:
    """Processes images from any number of threads, each in a sandbox and under a deadline.

    A call raises `UnreadableImageError` for a bad image, `UnusableMaskError` for a bad mask, and
    anything else only for a fault that is not the image's.
    """

    def __init__(
        self,
        model: ModelFolder,
        cores: int,
        gpu: bool,
        timeout: float,
        escalation: Escalation | None = None,
    ) -> None:
        model, escalation = model.fetched(), escalation and escalation.fetched()
        self._models, self._timeout = in_use(model, escalation), timeout
        self._loading = threading.Lock()
        self._backend = functools.cache(self._open_on_gpu)
        # While one sandbox waits for the GPU, another has its core. Those that wait are a batch.
        self.size = cores * (2 if gpu else 1)
        setup = "popout.processor.image:ImageProcessor", (model, timeout, gpu, escalation)
        self._sandboxes = SandboxPool(self.size, *setup, self._run_network)

    def __call__(self, request: Request) -> Result:
        result: Result = self._sandboxes.call(request, self._timeout)
        return result

    def start_first(self) -> None:
        """Have one sandbox load the model now, while the caller goes on."""
        self._sandboxes.start_first()

    def close(self) -> None:
        self._sandboxes.close()

    def _run_network(self, weights: str, feature_maps: tuple[str, ...], square: Any) -> Any:
        """Answer a sandbox with the network's outputs or, for no image, with its size."""
        with self._loading:
            backend = self._backend(weights, feature_maps)
        return backend.size if square is None else backend.run(square)

    def _open_on_gpu(self, weights: str, feature_maps: tuple[str, ...]) -> Any:
        from popout.backends.registry import open_backend

        return open_backend(self._models[weights].network(*feature_maps), gpu=True)
