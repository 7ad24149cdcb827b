"""The two forms of the branches. Both give (image, box, branch, width), with tied weights."""

import math

import timm
import torch
import torchvision
from torch import Tensor, nn

from popout.ops.net.trainable import Normalise
from popout.ops.ssd.settings import ShapeArchitecture

_BINS, _SAMPLES, _CHANNELS = 8, 2, 16


def roi_align(maps: Tensor, boxes: Tensor) -> Tensor:
    """Pool (N, y, C, x) maps in (N, K, 4) boxes to (N, K, y, C, x) (He et al., ICCV 2017).

    Boxes are fractions of the image, and past its edge the maps are zero. Bilinear sampling is
    separable, so this is two matrix products, which every runtime does quickly.
    """
    images, side, channels = maps.shape[:3]
    steps = (torch.arange(_BINS * _SAMPLES, device=boxes.device) + 0.5) / (_BINS * _SAMPLES)
    places = boxes[..., :2, None] + steps * (boxes[..., 2:, None] - boxes[..., :2, None])
    cells = (places * side - 0.5).clamp(0, side - 1)
    cells = torch.where((places >= 0) & (places <= 1), cells, -2.0)
    tents = (1 - (cells[..., None] - torch.arange(side, device=boxes.device)).abs()).relu()
    weights = tents.unflatten(3, (_BINS, _SAMPLES)).mean(4)
    rows = weights[:, :, 1].flatten(1, 2) @ maps.flatten(2)
    pooled: Tensor = rows.reshape(images, -1, _BINS * channels, side) @ weights[:, :, 0].transpose(
        2, 3
    )
    return pooled.reshape(images, -1, _BINS, channels, _BINS)


class RoiEmbedding(nn.Module):
    """Reads each box from one pass of a trunk, whose (N, tokens, channels) it is given."""

    def __init__(self, architecture: ShapeArchitecture, channels: int) -> None:
        super().__init__()
        self.magnifications, self.width = architecture.magnifications, architecture.width
        # Each token becomes 2 x 2 narrower cells.
        self.unfold = nn.Sequential(
            nn.LayerNorm(channels),
            nn.Linear(channels, 192),
            nn.GELU(),
            nn.Linear(192, 4 * _CHANNELS),
        )
        self.embed = nn.Linear(_BINS * _BINS * _CHANNELS, self.width)

    def forward(self, tokens: Tensor, boxes: Tensor) -> Tensor:
        side = math.isqrt(tokens.shape[1])
        cells = self.unfold(tokens).reshape(-1, side, side, 2, _CHANNELS, 2)
        maps = cells.permute(0, 1, 3, 4, 2, 5).reshape(-1, 2 * side, _CHANNELS, 2 * side)
        outwards = torch.cat([boxes[..., :2] - boxes[..., 2:], boxes[..., 2:] - boxes[..., :2]], 2)
        branches = torch.stack(
            [boxes + (times - 1) / 2 * outwards for times in self.magnifications], 2
        )
        embedded: Tensor = self.embed(roi_align(maps, branches.flatten(1, 2)).flatten(2)).relu()
        return torch.unflatten(embedded, 1, (-1, len(self.magnifications)))


class CropEmbedding(nn.Module):
    """The paper's form: a backbone on each of (N, box, branch, size, size, 3) crops."""

    def __init__(self, architecture: ShapeArchitecture, pretrained: bool) -> None:
        super().__init__()
        self.normalise = Normalise(architecture.size)
        if architecture.backbone == "alexnet":
            self.backbone = torchvision.models.alexnet(weights="DEFAULT" if pretrained else None)
            self.width = self.backbone.classifier.pop(-1).in_features  # What is left ends at fc7.
            self.embed: nn.Module = nn.Identity()
            return
        # Without its pooling, which would forget where in the crop the object lies.
        self.backbone = timm.create_model(
            architecture.backbone, pretrained=pretrained, num_classes=0, global_pool=""
        )
        length = self.backbone.eval()(
            torch.zeros(1, 3, architecture.size, architecture.size)
        ).numel()
        self.width = architecture.width
        self.embed = nn.Sequential(nn.Linear(length, self.width), nn.ReLU())

    def forward(self, crops: Tensor) -> Tensor:
        pixels = self.normalise(crops.flatten(0, 2)).permute(0, 3, 1, 2)
        embedded: Tensor = self.embed(self.backbone(pixels).flatten(1))
        return torch.unflatten(embedded, 0, crops.shape[:3])


class BackboneTrunk(nn.Module):
    """A timm backbone in place of the shared trunk: RGB bytes -> its map nearest to stride 16."""

    def __init__(self, backbone: str, size: int, pretrained: bool) -> None:
        super().__init__()
        self.normalise = Normalise(size)
        strides = timm.create_model(backbone, features_only=True).feature_info.reduction()
        stage = min(range(-len(strides), 0), key=lambda index: (abs(strides[index] - 16), -index))
        self.backbone = timm.create_model(
            backbone, pretrained=pretrained, features_only=True, out_indices=[stage]
        )

    def forward(self, image: Tensor) -> Tensor:
        maps: Tensor = self.backbone(self.normalise(image).permute(0, 3, 1, 2))[0]
        return maps.flatten(2).transpose(1, 2)
