"""What the training step asks of a network, and the parts that networks share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import timm
import torch
from torch import Tensor, nn


class TrainableModule(nn.Module, ABC):
    """A network that `Trainer` can fit."""

    @abstractmethod
    def parts(self) -> tuple[Sequence[nn.Module], nn.Module]:
        """Return the pretrained blocks, first to last, and the part that starts from nothing."""

    @abstractmethod
    def loss(self, outputs: Any, targets: Tensor, /) -> Tensor:
        """Compute the mean loss of a batch, whose targets run from 0 to 1."""

    def saliency(self, logits: Tensor) -> Tensor:
        """Turn logits into saliency from 0 to 1, in the shape of the targets."""
        return logits.sigmoid()


class Normalise(nn.Module):
    """(N, H, size, 3) RGB bytes -> the numbers that ImageNet's networks expect, in that layout."""

    mean: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        # Repeated along a row: broadcasting over three channels at a time is slow in onnxruntime.
        mean = torch.tensor(timm.data.IMAGENET_DEFAULT_MEAN).repeat(size)
        deviation = torch.tensor(timm.data.IMAGENET_DEFAULT_STD).repeat(size)
        self.register_buffer("mean", 255 * mean, persistent=False)
        self.register_buffer("scale", 1 / (255 * deviation), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return ((images.flatten(2).float() - self.mean) * self.scale).reshape(images.shape)
