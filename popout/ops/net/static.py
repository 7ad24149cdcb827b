"""An int8 graph with fixed activation scales, which OpenVINO folds into its matrix products.

The stored graph finds each activation's range anew for every image. Its weights serve both forms.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from popout.ops.arrays import Pixels

Ranges = dict[str, list[float]]
"""The lowest and highest input of each matrix product, by the name of its weights."""


def measure_ranges(graph: bytes, images: Pixels) -> Ranges:
    """Measure each quantised activation's range.

    Each end covers nine images in ten. To cover all makes the steps coarser, and to cover half
    doubles the error of a shallow network.
    """
    from onnxruntime import InferenceSession

    model = onnx.load_from_string(graph)
    makers = {output: node for node in model.graph.node for output in node.output}
    inputs = {
        _weights(node): makers[node.input[0]].input[0]
        for node in model.graph.node
        if node.op_type == "MatMulInteger"
    }
    names = sorted(set(inputs.values()))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    extremes = [
        [(tensor.min(), tensor.max()) for tensor in session.run(names, {"image": image[None]})]
        for image in images
    ]
    outward = np.array([-1, 1])
    ends = outward * np.quantile(outward * np.array(extremes), 0.9, axis=0)
    found = dict(zip(names, ends.tolist(), strict=True))
    return {
        weights: [round(min(found[name][0], 0), 4), round(max(found[name][1], 1e-3), 4)]
        for weights, name in inputs.items()
    }


def with_ranges(graph: bytes, ranges: Ranges) -> bytes:
    """Rewrite the int8 products as plain ones between QuantizeLinear and DequantizeLinear."""
    model = onnx.load_from_string(graph)
    nodes = list(model.graph.node)
    makers = {output: node for node in nodes for output in node.output}
    readers = {name: node for node in nodes for name in node.input}
    replaced: dict[str, list[onnx.NodeProto]] = {}
    for product in (node for node in nodes if node.op_type == "MatMulInteger"):
        name, quantiser = _weights(product), makers[product.input[0]]
        cast = readers[product.output[0]]
        scaled = readers[cast.output[0]]
        for node in (quantiser, product, cast, makers[scaled.input[1]]):
            replaced[node.output[0]] = []
        low, high = ranges[name]
        step, zero, codes, left, right = (
            f"{name}:{part}" for part in ("step", "zero", "codes", "left", "right")
        )
        replaced[scaled.output[0]] = [
            _constant(step, np.array((high - low) / 255, np.float32)),
            _constant(zero, np.array(round(255 * low / (low - high)), np.uint8)),
            helper.make_node("QuantizeLinear", [quantiser.input[0], step, zero], [codes]),
            helper.make_node("DequantizeLinear", [codes, step, zero], [left]),
            helper.make_node("DequantizeLinear", [product.input[1], f"{name}_scale"], [right]),
            helper.make_node("MatMul", [left, right], scaled.output),
        ]
    for node in [node for node in nodes if node.op_type == "Resize"][-1:]:
        known = onnx.shape_inference.infer_shapes(model).graph.value_info
        shapes = {value.name: value.type.tensor_type.shape.dim for value in known}
        sides = (shapes[name][-1].dim_value for name in (node.input[0], node.output[0]))
        replaced[node.output[0]] = _as_products(node, *sides)
    del model.graph.node[:]
    model.graph.node.extend(new for node in nodes for new in replaced.get(node.output[0], [node]))
    return bytes(model.SerializeToString())


def _as_products(resize: onnx.NodeProto, before: int, after: int) -> list[onnx.NodeProto]:
    """Enlarge the map bilinearly by two products.

    OpenVINO's own resize is ten times slower on one channel.
    """
    places, known = (np.arange(after) + 0.5) * before / after - 0.5, np.arange(before)
    matrix = np.array([np.interp(places, known, row) for row in np.eye(before)], np.float32)
    across, down, wide = (f"{resize.output[0]}:{part}" for part in ("across", "down", "wide"))
    return [
        _constant(across, matrix),
        _constant(down, matrix.T),
        helper.make_node("MatMul", [resize.input[0], across], [wide]),
        helper.make_node("MatMul", [down, wide], resize.output),
    ]


def _weights(product: onnx.NodeProto) -> str:
    return str(product.input[1]).removesuffix("_quantized")


def _constant(name: str, value: np.ndarray) -> onnx.NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(value))
