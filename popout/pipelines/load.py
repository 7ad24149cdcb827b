"""`popout.load`: a model in the caller's own process."""

import os
from functools import partial

from popout.backends.registry import open_backend
from popout.executors.devices import Device, uses_local_gpu
from popout.models import registry
from popout.models.model import Model


def load(model: str | os.PathLike[str] = "default", *, device: Device = "cpu") -> Model:
    """Load a model that is ready to predict.

    Args:
        model: A shipped model's name, a folder or URL that `popout train` made, or an ONNX file.
        device: "cpu", "cuda", or "auto" to take a usable GPU if one is there.
    """
    folder = registry.find(model)
    return folder.fetched().open(partial(open_backend, gpu=uses_local_gpu(device, [folder])))
