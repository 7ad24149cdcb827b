"""The shipped models, as parameters. One whose trunk has not been fetched is skipped."""

import importlib.util

import huggingface_hub
import numpy as np
import pytest

from popout.backends.base import Network
from popout.backends.registry import open_backend
from popout.models import registry

_SLOW = ("best", "rst", "ssd", "ssd-hs")


def in_openvino(network):
    """Open a network in OpenVINO, even on a processor for which popout would not choose it."""
    if not importlib.util.find_spec("openvino"):
        pytest.skip("OpenVINO is not installed")
    from popout.backends.openvino import OpenVinoBackend

    return OpenVinoBackend(network)


def maps(graph, images, ranges=None):
    """A graph's maps of these images. Without `ranges` it runs in onnxruntime."""
    backend = (in_openvino if ranges else open_backend)(Network(graph, ranges=ranges))
    return np.stack([backend(image)[0] for image in images])


def _parameter(folder):
    source = folder.config.publisher
    absent = source and not huggingface_hub.try_to_load_from_cache(
        source.repository, "model.safetensors", revision=source.revision
    )
    reason = "its trunk is not in the Hugging Face cache"
    marks = [pytest.mark.skipif(bool(absent), reason=reason)]
    return pytest.param(folder.name, marks=marks + [pytest.mark.slow] * (folder.name in _SLOW))


_FOLDERS = list(map(registry.find, registry.shipped_names()))
MODELS = list(map(_parameter, _FOLDERS))
NETWORKS = [_parameter(folder) for folder in _FOLDERS if folder.config.kind == "net"]
