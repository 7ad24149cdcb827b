"""The network as ONNX."""

import contextlib
import copy
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import onnx
import torch
from onnx import numpy_helper
from onnxscript import optimizer
from torch import Tensor, nn

from popout.ops.net.networks import Network
from popout.ops.net.transformer import SaliencyNet


class _Deployed(nn.Module):
    """Bytes in, bytes out, one image at a time: activations are then scaled by that image alone."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        logits: Tensor = self.network(image)
        return (logits.sigmoid() * 255 + 0.5).to(torch.uint8)


def to_onnx(network: Network) -> bytes:
    """Export the float32 graph. Every weight keeps its name, for `load_weights` to find."""
    return export_graph(_Deployed(network), _blank(network), "map")


class _Features(nn.Module):
    def __init__(self, network: SaliencyNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        trunk = self.network.trunk
        return trunk.pack(trunk(self.network.normalise(image)))


def trunk_to_onnx(network: SaliencyNet) -> bytes:
    """Export a graph from an image to the trunk's packed features."""
    return export_graph(_Features(network), _blank(network), "features")


def _blank(network: Network) -> dict[str, Tensor]:
    size = network.architecture.size
    return {"image": torch.zeros(1, size, size, 3, dtype=torch.uint8)}


def export_graph(
    module: nn.Module, examples: dict[str, Tensor], output: str, dynamic: Any = None
) -> bytes:
    """Export any module as ONNX, with inputs named as `examples` are. `dynamic` is torch's own."""
    with quiet():
        program = torch.onnx.export(
            copy.deepcopy(module).eval(),
            tuple(examples.values()),
            input_names=list(examples),
            output_names=[output],
            dynamic_shapes=dynamic,
            opset_version=20,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    _store_transposed(model.graph)
    optimizer.fold_constants(model, input_size_limit=64)
    optimizer.remove_unused_nodes(model)
    # The exporter's notes hold stack traces, with the paths of the machine that exported.
    del model.graph.value_info[:]
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.initializer, *graph.input, *graph.output]
    for part in parts:
        part.ClearField("metadata_props")
    return bytes(model.SerializeToString())


def _store_transposed(graph: onnx.GraphProto) -> None:
    """Transpose each linear layer's matrix in place. Constant folding would rename it."""
    weights = {tensor.name: tensor for tensor in graph.initializer}
    renamed = {}
    for node in list(graph.node):
        if node.op_type == "Transpose" and (tensor := weights.get(node.input[0])):
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).T, tensor.name))
            renamed[node.output[0]] = tensor.name
            graph.node.remove(node)
        else:
            node.input[:] = [renamed.get(name, name) for name in node.input]


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Silence the exporter and the quantiser, whose advice is not meant for users."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
