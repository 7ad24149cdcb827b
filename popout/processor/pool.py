"""Sending images to sandboxes. This side imports no decoder."""

from contextlib import ExitStack, closing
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
        server: str | None = None,
    ) -> None:
        """`server` is the address of a `GpuServer`. Without one, a pool on a GPU starts its own."""
        model, escalation = model.fetched(), escalation and escalation.fetched()
        self._timeout, self._exits = timeout, ExitStack()
        if gpu and not server:
            from popout.processor.gpu import GpuServer

            server = self._exits.enter_context(
                closing(GpuServer(in_use(model, escalation)))
            ).address
        # While one sandbox waits for the GPU, another has its core. Those that wait are a batch.
        self.size = cores * (2 if gpu else 1)
        setup = "popout.processor.image:ImageProcessor", (model, timeout, server, escalation)
        self._sandboxes = self._exits.enter_context(closing(SandboxPool(self.size, *setup)))

    def __call__(self, request: Request) -> Result:
        result: Result = self._sandboxes.call(request, self._timeout)
        return result

    def start_first(self) -> None:
        """Have one sandbox load the model now, while the caller goes on."""
        self._sandboxes.start_first()

    def close(self) -> None:
        self._exits.close()
