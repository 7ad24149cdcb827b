"""The saliency network: a vision transformer, and a decoder that takes edges from the image."""

from collections.abc import Sequence

import timm
import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional

from popout.ops.net.learner import Learner, Normalise
from popout.ops.net.settings import Architecture

PATCH = 16
"""Pixels a token. DINOv2's 14 px patches are resampled, so that every stride is a power of two."""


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

    def forward(self, pixels: Tensor) -> Tensor:
        """Normalised (N, H, W, 3) pixels -> (N, tokens, taps x channels) features."""
        side = pixels.shape[1] // PATCH
        patches = pixels.reshape(-1, side, PATCH, side, PATCH * 3).transpose(2, 3)
        tokens = self.embed(patches.reshape(-1, side * side, PATCH * PATCH * 3)) + self.positions
        tokens = torch.cat([self.summary.expand(len(tokens), -1, -1), tokens], dim=1)
        tapped = []
        for number, block in enumerate(self.blocks, start=1):
            tokens = block(tokens)
            if number in self.taps:
                tapped.append(functional.layer_norm(tokens[:, 1:], (self.channels,)))
        return torch.cat(tapped, dim=2)


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1)


class Decoder(nn.Module):
    """Tokens say what is salient; two strides of the image say where its edges are."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(features, width)
        self.mix = Block(width, num_heads=width // 64, qkv_bias=True)
        self.norm = nn.LayerNorm(width)
        self.unfold = nn.Linear(width, 4 * 4 * 32)
        self.edges2 = _convolution(3, 16, stride=2)
        self.edges4 = _convolution(16, 32, stride=2)
        self.join4 = _convolution(32, 32)
        self.refine4 = _convolution(32, 32)
        self.narrow = nn.Conv2d(32, 16, 1)
        self.join2 = _convolution(16, 16)
        self.coarse = nn.Conv2d(32, 1, 1)
        self.detail = nn.Conv2d(16, 1, 1)

    def forward(self, pixels: Tensor, features: Tensor) -> Tensor:
        """Logits at half the input's size, as (N, 1, H / 2, W / 2)."""
        side = pixels.shape[1] // PATCH
        tokens = self.unfold(self.norm(self.mix(self.project(features))))
        cells = tokens.reshape(-1, side, side, 4, 4 * 32).transpose(2, 3)
        meaning = cells.reshape(-1, 4 * side, 4 * side, 32).permute(0, 3, 1, 2)

        edges2 = self.edges2(pixels.permute(0, 3, 1, 2)).relu()
        stride4 = (self.edges4(edges2) + meaning).relu()
        stride4 = (self.refine4(self.join4(stride4).relu()) + stride4).relu()
        stride2 = functional.interpolate(self.narrow(stride4), scale_factor=2) + edges2
        detail: Tensor = self.detail(self.join2(stride2.relu()).relu())
        return _double(self.coarse(stride4)) + detail


def _double(logits: Tensor) -> Tensor:
    return functional.interpolate(logits.float(), scale_factor=2, mode="bilinear")


def structure_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Cross entropy plus soft IoU, both weighted towards edges (Wei et al., AAAI 2020)."""
    # The 31 px box mean as two matrix products, which are several times faster than pooling.
    places = torch.arange(masks.shape[1], device=masks.device)
    box = functional.normalize(((places[:, None] - places).abs() <= 15).float(), p=1)
    weights = 1 + 5 * (box @ masks @ box.T - masks).abs()
    entropy = functional.binary_cross_entropy_with_logits(logits, masks, weights, reduction="none")
    saliency = logits.sigmoid()
    overlap = (weights * saliency * masks).sum((1, 2))
    union = (weights * (saliency + masks)).sum((1, 2)) - overlap
    # An empty mask has no IoU to improve: cross entropy alone teaches it.
    iou_loss = (1 - (overlap + 1) / (union + 1)) * masks.flatten(1).any(1)
    return (entropy.sum((1, 2)) / weights.sum((1, 2)) + iou_loss).mean()


class SaliencyNet(Learner):
    """(N, size, size, 3) RGB bytes -> (N, size, size) logits."""

    def __init__(self, architecture: Architecture, pretrained: bool = False) -> None:
        super().__init__()
        self.architecture = architecture
        self.normalise = Normalise(architecture.size)
        self.trunk = Trunk(architecture, pretrained)
        self.decoder = Decoder(self.trunk.channels * len(architecture.taps), architecture.width)

    def forward(self, images: Tensor, features: Tensor | None = None) -> Tensor:
        """`features` are the trunk's output for these images, when it has been cached."""
        pixels = self.normalise(images)
        if features is None:
            features = self.trunk(pixels)
        return _double(self.decoder(pixels, features))[:, 0]

    def parts(self) -> tuple[Sequence[nn.Module], nn.Module]:
        return list(self.trunk.blocks), self.decoder

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return structure_loss(logits, targets)
