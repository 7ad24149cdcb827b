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

from popout.ops.net.deployed import Deployed
from popout.ops.net.heads import Heads, patch_statistics, to_bytes
from popout.ops.net.networks import Network
from popout.ops.net.transformer import SaliencyNet


def to_onnx(network: Network, heads: Heads | None = None) -> bytes:
    """Export the float32 graph. Every weight keeps its name, for `load_weights` to find.

    It takes one image at a time, so that activations are scaled by that image alone.
    """
    outputs = ["map", *(heads.names if heads else [])]
    return export_graph(Deployed(network, heads), _blank(network), outputs)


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


class _Probe(nn.Module):
    def __init__(self, network: SaliencyNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> list[Tensor]:
        logits, tokens = self.network.with_tokens(image)
        return [to_bytes(logits), self.network.trunk.pack(tokens), patch_statistics(logits)]


def probe_to_onnx(network: SaliencyNet) -> bytes:
    """Export a graph from an image to its map, and to what the heads read."""
    return export_graph(_Probe(network), _blank(network), ["map", "tokens", "statistics"])


def _blank(network: Network) -> dict[str, Tensor]:
    size = network.architecture.size
    return {"image": torch.zeros(1, size, size, 3, dtype=torch.uint8)}


def export_graph(
    module: nn.Module, examples: dict[str, Tensor], output: str | list[str], dynamic: Any = None
) -> bytes:
    """Export any module as ONNX, with inputs named as `examples` are. `dynamic` is torch's own."""
    with quiet():
        program = torch.onnx.export(
            copy.deepcopy(module).eval(),
            tuple(examples.values()),
            input_names=list(examples),
            output_names=[output] if isinstance(output, str) else output,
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
