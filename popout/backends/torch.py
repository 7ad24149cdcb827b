"""A network in torch, for a GPU: half precision, and many images a call."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from popout.backends.base import Backend, Network
from popout.backends.batcher import Batcher
from popout.errors import PopoutError
from popout.ops.arrays import Array, Pixels
from popout.ops.net.deployed import Deployed
from popout.ops.net.networks import build
from popout.ops.net.settings import architecture_from_json
from popout.ops.net.weights import load_heads, load_weights

DEVICE = "cuda"


class TorchBackend(Backend):
    """Runs the dequantised weights of the graph. Calls from several threads form one batch."""

    def __init__(self, network: Network) -> None:
        assert network.architecture is not None
        self.size = network.architecture["size"]
        module = build(architecture_from_json(network.architecture))
        load_weights(module, network.graph)
        heads = None if network.feature_maps else load_heads(network.graph)
        self._module = Deployed(module, heads).eval()
        with _gpu_errors():
            self._module.to(DEVICE)
        # A feature map is named by the weight of the layer that reads it.
        layers = {f"{name}.weight": layer for name, layer in self._module.named_modules()}
        self._maps: dict[str, Tensor] = dict.fromkeys(network.feature_maps, torch.empty(0))
        for name in self._maps:
            layers[name].register_forward_pre_hook(
                lambda _, inputs, name=name: self._maps.update({name: inputs[0]})
            )
        self._batcher = Batcher(self.run_batch)

    def run(self, square: Pixels) -> list[Array]:
        return self._batcher(square)

    @torch.inference_mode()
    def run_batch(self, squares: Sequence[Pixels]) -> list[list[Array]]:
        with _gpu_errors():
            with torch.autocast(DEVICE, torch.float16):
                outputs = self._module(torch.from_numpy(np.stack(squares)).to(DEVICE))
            outputs += [found.float().contiguous() for found in self._maps.values()]
            return list(map(list, zip(*(output.cpu().numpy() for output in outputs), strict=True)))


@contextmanager
def _gpu_errors() -> Iterator[None]:
    """Turn a failure of the GPU into an error that stops a run, and blames no image."""
    try:
        yield
    except RuntimeError as error:
        raise PopoutError(f"the GPU failed: {error}\n--device cpu does without it.") from error
