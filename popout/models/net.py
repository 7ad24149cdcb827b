"""The saliency network in onnxruntime."""

from collections.abc import Sequence
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from popout.models.model import Model
from popout.models.registry import ModelFolder
from popout.ops.arrays import Grey, Pixels
from popout.ops.image import resize


def session(graph: bytes) -> onnxruntime.InferenceSession:
    """Uses one thread a call. Cores are better spent on several images than on one."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class NetModel(Model):
    def __init__(self, graph: bytes) -> None:
        self._session = session(graph)
        self.size = self._session.get_inputs()[0].shape[1]

    def maps(self, images: Sequence[Pixels]) -> list[Grey]:
        return [self.outputs(image)[0] for image in images]

    def outputs(self, image: Pixels) -> list[NDArray[Any]]:
        """The map, and then any feature maps that the graph gives out."""
        square = resize(image, self.size, self.size)
        return [output[0] for output in self._session.run(None, {"image": square[None]})]


def open_net(folder: ModelFolder) -> NetModel:
    return NetModel(folder.graph)
