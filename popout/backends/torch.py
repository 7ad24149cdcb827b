"""The saliency network in torch, for a GPU: half precision, and many images a call."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from popout.models.registry import ModelFolder
from popout.ops.arrays import Array, Pixels
from popout.ops.net.networks import build
from popout.ops.net.settings import architecture_from_json
from popout.ops.net.weights import load_weights

DEVICE = "cuda"


class GpuNetwork:
    """The weights of the model's ONNX graph, dequantised. One thread at a time may call it."""

    def __init__(self, folder: ModelFolder) -> None:
        assert folder.architecture is not None
        self._network = build(architecture_from_json(folder.architecture)).eval()
        load_weights(self._network, folder.graph)
        self._network.to(DEVICE)

    @torch.inference_mode()
    def __call__(self, requests: Sequence[tuple[Pixels, tuple[str, ...]]]) -> list[list[Array]]:
        """What `NetModel.outputs` gives, for each square image. All ask for the same maps."""
        squares, maps = zip(*requests, strict=True)
        read: dict[str, Tensor] = {}
        # A feature map is named by the weight of the layer that reads it.
        layers = {f"network.{name}.weight": layer for name, layer in self._network.named_modules()}
        hooks = [
            layers[name].register_forward_pre_hook(
                lambda _, inputs, name=name: read.update({name: inputs[0]})
            )
            for name in maps[0]
        ]
        try:
            with torch.autocast(DEVICE, torch.float16):
                logits = self._network(torch.from_numpy(np.stack(squares)).to(DEVICE))
        finally:
            for hook in hooks:
                hook.remove()
        saliency = (logits.float().sigmoid() * 255).round().byte()
        outputs = [saliency, *(read[name].float().contiguous() for name in maps[0])]
        return [
            list(arrays)
            for arrays in zip(*(output.cpu().numpy() for output in outputs), strict=True)
        ]
