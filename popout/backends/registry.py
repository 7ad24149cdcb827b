"""Choosing the backend for a network."""

import pkgutil
import platform
from collections.abc import Callable

from popout.backends.base import Backend, Network

_X86_LINUX = (platform.system(), platform.machine()) == ("Linux", "x86_64")

_BACKENDS: dict[str, Callable[[Network, bool], bool]] = {
    "popout.backends.torch:TorchBackend": lambda network, gpu: gpu,
    "popout.backends.openvino:OpenVinoBackend": lambda network, gpu: (
        _X86_LINUX and bool(network.ranges) and not network.feature_maps
    ),
    "popout.backends.onnxruntime:OnnxBackend": lambda network, gpu: True,
}
"""Each backend, fastest first, with the test of whether it suits. Only the chosen is imported."""


def open_backend(network: Network, gpu: bool = False) -> Backend:
    """Load the network into the fastest backend that can run it on the CPU, or on the GPU."""
    name = next(name for name, suits in _BACKENDS.items() if suits(network, gpu))
    backend: Backend = pkgutil.resolve_name(name)(network)
    return backend
