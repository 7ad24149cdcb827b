"""How near each network runs to the limit: its multiply-adds over the cores' int8 peak.

python -m benchmarks.limit
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import skimage.data
from onnx import helper, numpy_helper

from benchmarks.harness import figure, machine, print_markdown
from popout.backends.onnxruntime import OnnxBackend, session
from popout.backends.registry import open_backend
from popout.executors.cores import available_cores
from popout.executors.gpu_trial import calls_a_second
from popout.models import registry
from popout.ops.image import resize


def calls_on_every_core(call: Callable[[], object], seconds: float = 3) -> float:
    """Calls a second."""
    cores = available_cores()
    with ThreadPoolExecutor(cores) as pool:
        return sum(pool.map(lambda _: calls_a_second(call, seconds), range(cores)))


def peak(rows: int, side: int) -> float:
    """Multiply-adds a second in one large int8 product, with nothing before or after it."""
    rng = np.random.default_rng(0)
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["left", "right"], ["sums"])],
        "product",
        [helper.make_tensor_value_info("left", onnx.TensorProto.UINT8, [rows, side])],
        [helper.make_tensor_value_info("sums", onnx.TensorProto.INT32, None)],
        [numpy_helper.from_array(rng.integers(-64, 64, (side, side), np.int8), "right")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    product = session(model.SerializeToString())
    feed = {"left": rng.integers(0, 256, (rows, side), np.uint8)}
    return rows * side**2 * calls_on_every_core(lambda: product.run(None, feed), 1)


def multiply_adds(graph: bytes) -> int:
    inferred = onnx.shape_inference.infer_shapes(onnx.load_from_string(graph), data_prop=True).graph
    shapes = {tensor.name: list(tensor.dims) for tensor in inferred.initializer} | {
        value.name: [side.dim_value for side in value.type.tensor_type.shape.dim]
        for value in inferred.value_info
    }
    total = 0
    for node in inferred.node:
        if node.op_type == "Conv":
            total += math.prod(shapes[node.output[0]]) * math.prod(shapes[node.input[1]][1:])
        elif node.op_type.startswith("MatMul"):
            total += math.prod(shapes[node.output[0]]) * shapes[node.input[0]][-1]
    return total


def main() -> None:
    figure("Machine", machine())
    most = max(peak(rows, side) for rows in (384, 1536) for side in (768, 1536))
    figure("The cores' int8 peak", f"{most / 1e9:.0f} GMAC/s")
    rows = [["Images/s", "GMAC", "Limit", "As installed", "In onnxruntime"]]
    for folder in map(registry.find, registry.shipped_names()):
        if folder.config.kind == "net":
            work, network = multiply_adds(folder.graph), folder.network()
            models = open_backend(network), OnnxBackend(network)
            square = resize(skimage.data.chelsea(), models[0].size, models[0].size)
            rates = [calls_on_every_core(lambda m=model, s=square: m.run(s)) for model in models]
            figures = [f"{figure:.1f}" for figure in (work / 1e9, most / work, *rates)]
            rows.append([f"`{folder.name}`", *figures])
    print_markdown(rows)


if __name__ == "__main__":
    main()
