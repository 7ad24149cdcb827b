"""The saliency network: a vision transformer, and a decoder that takes edges from the image."""

import math
from collections.abc import Sequence

import timm
import torch
from timm.layers import Mlp
from torch import Tensor, nn
from torch.nn import functional

from popout.ops.net.decoders import Decoder, FineDecoder
from popout.ops.net.settings import PATCH, Architecture, FineArchitecture, PrunedArchitecture
from popout.ops.net.trainable import Normalise, TrainableModule

_SPECK = 0.02
"""As a share of the image."""


def packing_step(channels: int) -> float:
    """Compute the step of packed features. After a layer norm none exceeds `channels` ** 0.5."""
    return math.sqrt(channels) / 127


class Trunk(nn.Module):
    """The first blocks of a pretrained vision transformer."""

    def __init__(self, architecture: Architecture, pretrained: bool) -> None:
        super().__init__()
        source = timm.create_model(
            architecture.trunk, pretrained=pretrained, img_size=architecture.size, patch_size=PATCH
        )
        self.taps = architecture.taps
        self.channels: int = source.embed_dim
        if self.taps[-1] > len(source.blocks):
            raise ValueError(f"{architecture.trunk} has only {len(source.blocks)} blocks")
        self.blocks = source.blocks[: self.taps[-1]]
        # A matrix product where timm has a convolution, because only products become int8.
        self.embed = nn.Linear(3 * PATCH * PATCH, self.channels)
        self.embed.weight.data = source.patch_embed.proj.weight.data.permute(0, 2, 3, 1).flatten(1)
        self.embed.bias.data = source.patch_embed.proj.bias.data
        self.summary = nn.Parameter(source.cls_token.data + source.pos_embed.data[:, :1])
        self.positions = nn.Parameter(source.pos_embed.data[:, 1:].clone())
        if isinstance(architecture, PrunedArchitecture):
            for block, units in zip(self.blocks, architecture.hidden, strict=True):
                block.mlp = Mlp(self.channels, units)

    def first_tokens(self, pixels: Tensor) -> Tensor:
        side = pixels.shape[1] // PATCH
        patches = pixels.reshape(-1, side, PATCH, side, PATCH * 3).transpose(2, 3)
        tokens = self.embed(patches.reshape(-1, side * side, PATCH * PATCH * 3)) + self.positions
        return torch.cat([self.summary.expand(len(tokens), -1, -1), tokens], dim=1)

    def forward(self, pixels: Tensor) -> Tensor:
        """Encode normalised (N, H, W, 3) pixels as (N, tokens, taps x channels) features."""
        tokens, tapped = self.first_tokens(pixels), []
        for number, block in enumerate(self.blocks, start=1):
            tokens = block(tokens)
            if number in self.taps:
                tapped.append(functional.layer_norm(tokens[:, 1:], (self.channels,)))
        return torch.cat(tapped, dim=2)

    def pack(self, features: Tensor) -> Tensor:
        """Quantise features to a byte each."""
        return (features * (1 / packing_step(self.channels))).round().to(torch.int8)

    def unpack(self, packed: Tensor) -> Tensor:
        device = packed.device.type
        mixed = torch.is_autocast_enabled(device)
        features = packed.to(torch.get_autocast_dtype(device) if mixed else torch.float32)
        return features.mul_(packing_step(self.channels))


def structure_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Sum cross entropy and soft IoU, both weighted towards edges (Wei et al., AAAI 2020)."""
    # The 31 px box mean as two matrix products, which are several times faster than pooling.
    places = torch.arange(masks.shape[1], device=masks.device)
    box = functional.normalize(((places[:, None] - places).abs() <= 15).float(), p=1)
    weights = 1 + 5 * (box @ masks @ box.T - masks).abs()
    entropy = functional.binary_cross_entropy_with_logits(logits, masks, weights, reduction="none")
    saliency = logits.sigmoid()
    overlap = (weights * saliency * masks).sum((1, 2))
    union = (weights * (saliency + masks)).sum((1, 2)) - overlap
    # An empty mask has no IoU, and cross entropy hardly notices a small false object. So its IoU
    # is taken as if a speck had been found rightly.
    found = torch.where(masks.flatten(1).any(1), 1, _SPECK * masks[0].numel())
    iou_loss = 1 - (overlap + found) / (union + found)
    return (entropy.sum((1, 2)) / weights.sum((1, 2)) + iou_loss).mean()


class SaliencyNet(TrainableModule):
    """(N, size, size, 3) RGB bytes -> (N, size, size) logits."""

    def __init__(self, architecture: Architecture, pretrained: bool = False) -> None:
        super().__init__()
        self.architecture = architecture
        self.normalise = Normalise(architecture.size)
        self.trunk = Trunk(architecture, pretrained)
        features = self.trunk.channels * len(architecture.taps)
        self.decoder = (
            FineDecoder(features, architecture.width, architecture.depth)
            if isinstance(architecture, FineArchitecture)
            else Decoder(features, architecture.width)
        )

    def forward(self, images: Tensor, cached: Tensor | None = None) -> Tensor:
        """Compute logits. `cached` is the trunk's output for these images, from `Trunk.pack`."""
        return self.with_tokens(images, cached)[0]

    def with_tokens(self, images: Tensor, cached: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Compute logits, and give the features of the trunk's last block too."""
        pixels = self.normalise(images)
        features = self.trunk(pixels) if cached is None else self.trunk.unpack(cached)
        return self.decoder(pixels, features)[:, 0], features[..., -self.trunk.channels :]

    def parts(self) -> tuple[Sequence[nn.Module], nn.Module]:
        return list(self.trunk.blocks), self.decoder

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return structure_loss(logits, targets)
