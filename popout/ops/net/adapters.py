"""Low-rank adapters (Hu et al., ICLR 2022), which tune a trunk with few new weights."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.func import functional_call

from popout.ops.net.backbone import Factors
from popout.ops.net.trainable import TrainableModule
from popout.ops.net.transformer import SaliencyNet


class Adapted(TrainableModule):
    """A network in which each matrix W of the last `blocks` blocks acts as W + up @ down."""

    def __init__(self, network: SaliencyNet, rank: int, blocks: int) -> None:
        super().__init__()
        self.network = network
        self.up, self.down = nn.ParameterDict(), nn.ParameterDict()
        self._blocks: list[list[str]] = []
        for number, block in list(enumerate(network.trunk.blocks))[-blocks:]:
            layers = block.named_modules(prefix=f"trunk.blocks.{number}")
            linear = {_key(f"{name}.weight"): it for name, it in layers if type(it) is nn.Linear}
            self._blocks.append(list(linear))
            for key, layer in linear.items():
                bound = 1 / math.sqrt(layer.in_features)
                self.up[key] = torch.zeros(layer.out_features, rank)
                self.down[key] = torch.empty(rank, layer.in_features).uniform_(-bound, bound)

    def forward(self, images: Tensor) -> Tensor:
        # On a GPU, one product with the sum is faster than a second path for every token.
        weights = {
            _name(key): torch.addmm(self.network.get_parameter(_name(key)), up, self.down[key])
            for key, up in self.up.items()
        }
        logits: Tensor = functional_call(self.network, weights, (images,))
        return logits

    def parts(self) -> tuple[Sequence[nn.Module], nn.Module]:
        blocks = [
            nn.ParameterList(factors[key] for key in keys for factors in (self.up, self.down))
            for keys in self._blocks
        ]
        return blocks, self.network.decoder

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self.network.loss(logits, targets)


def adapter_factors(weights: dict[str, Tensor]) -> dict[str, Factors]:
    """Find the adapters among fitted weights, by the names of their matrices."""
    keys = [name.removeprefix("up.") for name in weights if name.startswith("up.")]
    return {
        _name(key): Factors(*(weights[f"{it}.{key}"].half().numpy() for it in Factors._fields))
        for key in keys
    }


def _key(name: str) -> str:
    return name.replace(".", "-")  # torch keeps dots for its own nesting.


def _name(key: str) -> str:
    return key.replace("-", ".")
