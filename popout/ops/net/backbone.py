"""An int8 graph without its frozen trunk's matrices, which the trunk's publisher can supply."""

from collections.abc import Callable, Iterator

import numpy as np
import onnx
from onnx import numpy_helper

from popout.ops.arrays import Array

_TRUNK = "network.trunk."


def strip_backbone(graph: bytes) -> bytes:
    model = onnx.load_from_string(graph)
    for matrix in _matrices(model):
        matrix.raw_data = b""
    return bytes(model.SerializeToString())


def restore_backbone(graph: bytes, published: Callable[[str], Array]) -> bytes:
    """Undo `strip_backbone`. `published` gives a float32 weight by timm's name."""
    model = onnx.load_from_string(graph)
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    for matrix in _matrices(model):
        name = matrix.name.removesuffix("_quantized")
        scales = numpy_helper.to_array(stored[f"{name}_scale"])
        codes = (published(name.removeprefix(_TRUNK)).T / scales).round()
        matrix.raw_data = codes.astype(np.int8).tobytes()
    return bytes(model.SerializeToString())


def _matrices(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for tensor in model.graph.initializer:
        if tensor.name.startswith(f"{_TRUNK}blocks.") and tensor.name.endswith("_quantized"):
            yield tensor
