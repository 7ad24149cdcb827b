"""The feature maps inside an exported transformer network, for methods that build on them."""

from popout.errors import PopoutError

TOKENS = "network.decoder.project.weight"
"""The trunk's output, (tokens, taps x channels), named by the weight that reads it."""
CELLS = "network.decoder.coarse.weight"
"""The decoder's map at stride 4, (32, size / 4, size / 4)."""


def with_outputs(graph: bytes, *maps: str) -> bytes:
    """Add these feature maps to a graph's outputs, after its own."""
    import onnx  # Here, so that a plain network starts without it.

    model = onnx.load_from_string(graph)
    makers = {output: node for node in model.graph.node for output in node.output}
    for weight in maps:
        names = {weight, f"{weight}_quantized"}
        reader = next((node for node in model.graph.node if names & set(node.input)), None)
        if reader is None:
            raise PopoutError(
                "this network has no transformer trunk whose features could be shared. "
                "Use default, or a model of the presets tuned, frozen or finetune."
            )
        name = reader.input[0]
        if makers[name].op_type == "DynamicQuantizeLinear":
            name = makers[name].input[0]
        model.graph.output.add(name=name)
    return bytes(model.SerializeToString())
