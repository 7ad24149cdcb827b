"""A float32 graph's matrix products, in int8."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime import InferenceSession
from onnxruntime.quantization import QuantType, quantize_dynamic

from popout.ops.arrays import Pixels
from popout.ops.net.export import quiet

_OUTLYING = 8
"""How many times larger than the median token the largest may be, for them to share one scale."""


def quantise(graph: bytes, images: Pixels | None = None) -> bytes:
    """Quantise to int8, with a scale for each output channel and for each image's activations.

    The weights keep to 7 bits (`reduce_range`). AVX2 adds pairs of 8-bit products in 16 bits, and
    2 x 255 x 64 is the most that cannot saturate. So all processors compute the same sums.

    A layer of the trunk in which `images` show outlying tokens gets a scale for each token.
    """
    model = onnx.load_from_string(graph)
    if images is not None:
        for product in _with_outliers(model, images):
            _scale_each_token(model.graph, product)
    with quiet(), tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.onnx")
        quantize_dynamic(
            model,
            file,
            op_types_to_quantize=["MatMul"],
            weight_type=QuantType.QInt8,
            per_channel=True,
            reduce_range=True,
        )
        return file.read_bytes()


def _with_outliers(model: onnx.ModelProto, images: Pixels) -> list[onnx.NodeProto]:
    products = [
        node
        for node in model.graph.node
        if node.op_type == "MatMul" and ".trunk.blocks." in node.input[1]
    ]
    probe, names = onnx.ModelProto(), [node.input[0] for node in products]
    probe.CopyFrom(model)
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = InferenceSession(probe.SerializeToString(), providers=["CPUExecutionProvider"])
    peaks = np.array(
        [
            [np.abs(tokens[0]).max(1) for tokens in session.run(names, {"image": image[None]})]
            for image in images
        ]
    )
    outlying = (peaks.max(2) > _OUTLYING * np.median(peaks, 2)).any(0)
    return [node for node, found in zip(products, outlying, strict=True) if found]


def _scale_each_token(graph: onnx.GraphProto, product: onnx.NodeProto) -> None:
    """Rewrite x @ W as (x / m) @ W * m, where m is each token's largest magnitude."""
    (tokens, weights), (result,) = product.input, product.output
    axes, sizes, peaks, scaled, small = (
        f"{weights}_{part}" for part in ("axes", "sizes", "peaks", "scaled", "small")
    )
    nodes = [
        helper.make_node("Constant", [], [axes], value=numpy_helper.from_array(np.array([2]))),
        helper.make_node("Abs", [tokens], [sizes]),
        helper.make_node("ReduceMax", [sizes, axes], [peaks]),
        helper.make_node("Div", [tokens, peaks], [scaled]),
        helper.make_node("MatMul", [scaled, weights], [small], product.name),
        helper.make_node("Mul", [small, peaks], [result]),
    ]
    place = list(graph.node).index(product)
    del graph.node[place]
    for node in reversed(nodes):
        graph.node.insert(place, node)
