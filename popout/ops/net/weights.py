"""An exported graph's weights, back in the torch module."""

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import nn

from popout.ops.net.heads import Heads


def load_heads(graph: bytes) -> Heads | None:
    """Rebuild the heads of an exported graph, if it has any."""
    weights = {
        tensor.name.removeprefix("heads."): torch.tensor(numpy_helper.to_array(tensor))
        for tensor in onnx.load_from_string(graph).graph.initializer
        if tensor.name.startswith("heads.")
    }
    if not weights:
        return None
    has_faces = any(name.startswith("faces.") for name in weights)
    heads = Heads(weights["error.narrow.weight"].shape[1], has_faces)
    heads.load_state_dict(weights)
    return heads


def load_weights(network: nn.Module, graph: bytes) -> None:
    """Fill the torch module from an exported graph, dequantising its matrices."""
    stored = {
        tensor.name.removeprefix("network."): numpy_helper.to_array(tensor)
        for tensor in onnx.load_from_string(graph).graph.initializer
    }
    weights = {}
    for name, value in network.state_dict().items():
        if name.endswith("num_batches_tracked"):  # A counter, which predicting does not use.
            weights[name] = value.numpy()
        elif (codes := stored.get(f"{name}_quantized")) is not None:
            weights[name] = (
                (codes.astype(np.float32) - stored[f"{name}_zero_point"]) * stored[f"{name}_scale"]
            ).T
        else:
            weights[name] = stored[name].T if stored[name].ndim == 2 else stored[name]
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
