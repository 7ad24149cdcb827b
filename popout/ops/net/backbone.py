"""An int8 graph without its trunk's matrices, which the trunk's publisher can supply."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

from popout.ops.arrays import Array

_TRUNK = "network.trunk."


class Factors(NamedTuple):
    """What an adapter adds to a matrix, as the two float16 factors of a product."""

    up: Array
    down: Array

    def added_to(self, matrix: Array) -> Array:
        # In float64 the order of the sum, which differs between machines, is lost in the rounding.
        change = self.up.astype(np.float64) @ self.down.astype(np.float64)
        return np.asarray(matrix + change.astype(np.float32))


def with_factors(graph: bytes, factors: dict[str, Factors]) -> bytes:
    """Store adapters in a graph whose matrices include them. Only `restore_backbone` reads them."""
    model = onnx.load_from_string(graph)
    model.graph.initializer.extend(
        numpy_helper.from_array(array, f"network.{name}_{field}")
        for name, pair in factors.items()
        for field, array in pair._asdict().items()
    )
    return bytes(model.SerializeToString())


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
        weights = published(name.removeprefix(_TRUNK))
        if f"{name}_up" in stored:
            factors = (numpy_helper.to_array(stored[f"{name}_{it}"]) for it in Factors._fields)
            weights = Factors(*factors).added_to(weights)
        codes = (weights.T / numpy_helper.to_array(stored[f"{name}_scale"])).round()
        matrix.raw_data = codes.astype(np.int8).tobytes()
    return bytes(model.SerializeToString())


def _matrices(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for tensor in model.graph.initializer:
        if tensor.name.startswith(f"{_TRUNK}blocks.") and tensor.name.endswith("_quantized"):
            yield tensor
