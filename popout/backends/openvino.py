"""An int8 network in OpenVINO, which is the faster backend on x86 with AVX-512 or VNNI."""

import hashlib
import json
import sys
from collections import deque
from typing import Any

from popout.backends.base import Backend, Network
from popout.ops.arrays import Array, Pixels
from popout.storage.cache import cached
from popout.version import __version__

# Unless this module is out of its reach, OpenVINO reports its import to its makers.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino  # noqa: E402

_ONE_THREAD = {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1, "ENABLE_CPU_PINNING": False}


class OpenVinoBackend(Backend):
    """Compiles the network for this processor, and caches that if the network has a hash."""

    def __init__(self, network: Network) -> None:
        weights, ranges = network.sha256, network.ranges or {}
        self._core = core = openvino.Core()

        def compile_graph() -> bytes:
            from popout.ops.net.static import with_ranges

            static = core.read_model(with_ranges(network.graph, ranges))
            return bytes(core.compile_model(static, "CPU", _ONE_THREAD).export_model().getvalue())

        processor = [
            core.get_property("CPU", name)
            for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
        ]
        facts = json.dumps([weights, ranges, processor, openvino.__version__, __version__])
        name = f"compiled/{hashlib.sha256(facts.encode()).hexdigest()[:32]}"
        self._compiled = cached(name, compile_graph) if weights else compile_graph()
        self._idle = deque([self._request()])
        self.size = len(self._idle[0].image)

    def _request(self) -> "_Request":
        return _Request(self._core.import_model(self._compiled, "CPU", _ONE_THREAD))

    def run(self, square: Pixels) -> list[Array]:
        # Calls to one copy of the network take turns, so each calling thread gets its own.
        try:
            request = self._idle.pop()
        except IndexError:
            request = self._request()
        try:
            return request.run(square)
        finally:
            self._idle.append(request)


class _Request:
    """One copy of the network, with views of its buffers. To pass arrays takes 0.2 ms more."""

    def __init__(self, compiled: Any) -> None:
        self._request = request = compiled.create_infer_request()
        self.image: Pixels = request.get_input_tensor().data[0]
        self._outputs: list[Array] = [tensor.data for tensor in request.output_tensors]

    def run(self, square: Pixels) -> list[Array]:
        self.image[:] = square
        self._request.infer(share_outputs=True)
        return [output[0].copy() for output in self._outputs]
