"""A smaller transformer from a trained one: fewer tokens, and narrower MLPs."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from popout.ops.arrays import Pixels
from popout.ops.net.settings import PATCH, PrunedArchitecture
from popout.ops.net.transformer import SaliencyNet

_AT_A_TIME = 32
"""Units removed before the costs are computed again."""


@torch.no_grad()
def prune(source: SaliencyNet, shape: PrunedArchitecture, images: Pixels) -> SaliencyNet:
    """Find the nearest network of this shape, judged on `images` of that shape's size."""
    network, weights = SaliencyNet(shape), source.state_dict()
    weights["trunk.positions"] = _resampled(weights["trunk.positions"], shape.size // PATCH)
    network.load_state_dict({k: v for k, v in weights.items() if not _is_pruned(k)}, strict=False)
    trunk = network.eval().trunk
    tokens = trunk.first_tokens(network.normalise(torch.tensor(images)))
    for block, original in zip(trunk.blocks, source.trunk.blocks, strict=True):
        narrow, wide = block.mlp, original.mlp
        tokens = tokens + block.ls1(block.attn(block.norm1(tokens)))
        units = functional.pad(wide.act(wide.fc1(block.norm2(tokens))), (0, 1), value=1.0)
        units = units.flatten(0, 1)
        outputs = torch.cat([wide.fc2.weight, wide.fc2.bias[:, None]], dim=1)
        gains = block.ls2(torch.ones(len(outputs)))
        kept, refitted = keep_units(units.T @ units, outputs, gains, narrow.fc1.out_features)
        _fill(narrow.fc1, wide.fc1.weight[kept], wide.fc1.bias[kept])
        _fill(narrow.fc2, refitted[:, :-1], refitted[:, -1])
        tokens = tokens + block.ls2(narrow(block.norm2(tokens)))
    return network


def keep_units(gram: Tensor, weights: Tensor, gains: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Choose the `count` units that a layer needs most, and refit its weights for them.

    `gram` holds the products of the units' activations. The last unit is the constant 1, whose
    weights are the bias. This is the optimal brain surgeon (Hassibi and Stork, 1992), for whole
    units: to remove one costs its squared weights over its entry in the inverse of `gram`.
    """
    gram = gram.double()
    gram = gram + 1e-4 * gram.diag()[:-1].mean() * torch.eye(len(gram))
    moments, kept = weights.double() @ gram, torch.arange(len(gram))
    while True:
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram[kept][:, kept]))
        fitted = moments[:, kept] @ inverse
        if (spare := len(kept) - 1 - count) <= 0:
            return kept[:-1], fitted.float()
        costs = (fitted * gains[:, None]).square().sum(0) / inverse.diag()
        costs[-1] = torch.inf
        kept = kept[costs.argsort()[min(spare, _AT_A_TIME) :].sort().values]


def _is_pruned(name: str) -> bool:
    return name.startswith("trunk.") and ".mlp." in name


def _fill(layer: nn.Linear, weight: Tensor, bias: Tensor) -> None:
    layer.weight.copy_(weight)
    layer.bias.copy_(bias)


def _resampled(positions: Tensor, side: int) -> Tensor:
    grid = positions.transpose(1, 2).unflatten(2, (round(positions.shape[1] ** 0.5), -1))
    return functional.interpolate(grid, side, mode="bicubic").flatten(2).transpose(1, 2)
