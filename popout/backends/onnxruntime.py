"""A network in onnxruntime, which runs any graph on any processor."""

import onnxruntime

from popout.backends.base import Backend, Network
from popout.ops.arrays import Array, Pixels
from popout.ops.feature_maps import with_outputs


def session(graph: bytes) -> onnxruntime.InferenceSession:
    """Open a graph with one thread a call. Cores are better spent on several images than on one."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class OnnxBackend(Backend):
    def __init__(self, network: Network) -> None:
        graph, maps = network.graph, network.feature_maps
        self._session = session(with_outputs(graph, *maps) if maps else graph)
        names = [output.name for output in self._session.get_outputs()]
        self._outputs = [names[0], *names[-len(maps) :]] if maps else names
        self.size = self._session.get_inputs()[0].shape[1]

    def run(self, square: Pixels) -> list[Array]:
        return [output[0] for output in self._session.run(self._outputs, {"image": square[None]})]
