"""The saliency network in onnxruntime."""

import platform
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from popout.models.model import Model
from popout.models.registry import ModelFolder
from popout.ops.arrays import Array, Grey, Pixels
from popout.ops.feature_maps import with_outputs
from popout.ops.image import resize

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

    from popout.ops.net.static import Ranges

_HAS_OPENVINO = (platform.system(), platform.machine()) == ("Linux", "x86_64")
"""The platform on which popout installs it."""


def session(graph: bytes) -> "InferenceSession":
    """Uses one thread a call. Cores are better spent on several images than on one."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class NetModel(Model):
    def __init__(self, graph: bytes, *maps: str) -> None:
        """`maps` are names from `ops.feature_maps`, for a model that builds on this one."""
        self._session = session(with_outputs(graph, *maps) if maps else graph)
        self.size = self._session.get_inputs()[0].shape[1]

    def maps(self, images: Sequence[Pixels]) -> list[Grey]:
        return [self.outputs(image)[0] for image in images]

    def outputs(self, image: Pixels) -> list[Array]:
        """The map, and then the feature maps."""
        return self._run(resize(image, self.size, self.size))

    def _run(self, square: Pixels) -> list[Array]:
        return [output[0] for output in self._session.run(None, {"image": square[None]})]


Runtime = Callable[..., NetModel]
"""`NetModel`, or something with its arguments that runs the network elsewhere."""


def open_int8(graph: bytes, ranges: "Ranges | None", weights: str | None = None) -> NetModel:
    """In the fastest runtime here. OpenVINO needs the `ranges` of the activations."""
    if not (ranges and _HAS_OPENVINO):
        return NetModel(graph)
    from popout.backends.openvino import OpenVinoModel

    return OpenVinoModel(graph, ranges, weights)


def open_net(folder: ModelFolder, runtime: Runtime | None = None) -> NetModel:
    if runtime:
        return runtime(folder.graph)
    return open_int8(folder.graph, folder.description.get("ranges"), folder.weights)
