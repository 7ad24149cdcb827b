"""The interface of a backend, and the network that it is given to run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from popout.ops.arrays import Array, Pixels
from popout.ops.image import resize


@dataclass(frozen=True)
class Network:
    """An exported network, with all that any backend may need to know of it."""

    graph: bytes
    """The ONNX file."""
    feature_maps: tuple[str, ...] = ()
    """Names from `ops.feature_maps`, to give out after the saliency map."""
    ranges: dict[str, list[float]] | None = None
    """The ranges of the int8 activations, if they were measured."""
    architecture: dict[str, Any] | None = None
    """The settings that rebuild it as a torch module."""
    sha256: str | None = None
    """The hash under which a compiled copy may be cached."""


class Backend(ABC):
    """Runs one network. It may be called from several threads."""

    size: int
    """The side of the network's square input."""

    @abstractmethod
    def run(self, square: Pixels) -> list[Array]:
        """Compute the saliency map of an image of the network's size.

        After it come the feature maps that were asked for or, without any, its heads' outputs.
        """

    def run_batch(self, squares: Sequence[Pixels]) -> list[list[Array]]:
        """Compute what `run` gives, for each image. One thread at a time may call it."""
        return list(map(self.run, squares))

    def __call__(self, image: Pixels) -> list[Array]:
        """Resize an image of any size, and run the network on it."""
        return self.run(resize(image, self.size, self.size))


OpenBackend = Callable[[Network], Backend]
