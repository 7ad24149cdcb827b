"""Choosing the backend for a network."""

import functools
import pkgutil
import platform
from collections.abc import Callable
from pathlib import Path

from popout.backends.base import Backend, Network


@functools.cache
def _suits_openvino() -> bool:
    """Tell whether this is x86 Linux with AVX-512 or VNNI. With AVX2 alone it is half as fast."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return False
    with Path("/proc/cpuinfo").open() as lines:
        flags = next((line for line in lines if line.startswith("flags")), "")
    return not {"avx512bw", "avx_vnni"}.isdisjoint(flags.split())


_BACKENDS: dict[str, Callable[[Network, bool], bool]] = {
    "popout.backends.torch:TorchBackend": lambda network, gpu: gpu,
    "popout.backends.openvino:OpenVinoBackend": lambda network, gpu: (
        bool(network.ranges) and not network.feature_maps and _suits_openvino()
    ),
    "popout.backends.onnxruntime:OnnxBackend": lambda network, gpu: True,
}
"""Each backend, fastest first, with the test of whether it suits. Only the chosen is imported."""


def open_backend(network: Network, gpu: bool = False) -> Backend:
    """Load the network into the fastest backend that can run it on the CPU, or on the GPU."""
    name = next(name for name, suits in _BACKENDS.items() if suits(network, gpu))
    backend: Backend = pkgutil.resolve_name(name)(network)
    return backend
