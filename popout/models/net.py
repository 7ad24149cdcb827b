"""The saliency network in onnxruntime."""

from collections.abc import Sequence

import onnxruntime

from popout.models.model import Model
from popout.ops.arrays import Grey, Pixels
from popout.ops.image import resize


class NetModel(Model):
    """Uses one thread a call. Cores are better spent on several images than on one."""

    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.size = self._session.get_inputs()[0].shape[1]

    def maps(self, images: Sequence[Pixels]) -> list[Grey]:
        squares = (resize(image, self.size, self.size) for image in images)
        return [self._session.run(None, {"image": square[None]})[0][0] for square in squares]
