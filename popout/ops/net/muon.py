"""The Muon optimiser (Jordan et al., 2024), for convolutions as well as linear layers.

timm's always computes in bfloat16, which takes 26 times as long on a processor without it.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95


def orthogonalised(matrix: Tensor) -> Tensor:
    """Bring every singular value near 1 by Newton-Schulz, keeping the singular vectors."""
    tall = len(matrix) > matrix.shape[1]
    wide: Tensor = (matrix.T if tall else matrix) / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = wide @ wide.T
        wide = 3.4445 * wide + (2.0315 * gram @ gram - 4.775 * gram) @ wide
    return wide.T if tall else wide


class Muon(torch.optim.Optimizer):
    """Steps have the size of AdamW's (Liu et al., 2025), so the same rates serve both."""

    def __init__(self, groups: Iterable[dict[str, Any]]) -> None:
        super().__init__(groups, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                state = self.state[weight]
                momentum = state.setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 1 - _MOMENTUM)
                direction = orthogonalised(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
                size = 0.2 * math.sqrt(max(direction.shape))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(direction.reshape(weight.shape), alpha=-group["lr"] * size)
