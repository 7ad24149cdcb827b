"""The shape network of section 3.2, and the paper's baselines. Shapes are (N, box, m, m)."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy.cluster.vq import vq
from torch import Tensor, nn
from torch.nn import functional

from popout.ops.arrays import Array
from popout.ops.net.export import export_graph
from popout.ops.net.quantising import quantise
from popout.ops.net.trainable import TrainableModule
from popout.ops.ssd.embeddings import CropEmbedding, RoiEmbedding
from popout.ops.ssd.settings import ShapeArchitecture


class ShapeNet(TrainableModule):
    """The branches' embeddings side by side, joined in one layer: the paper's fc8."""

    def __init__(self, architecture: ShapeArchitecture, channels: int, pretrained: bool) -> None:
        super().__init__()
        self.architecture = architecture
        self.branches = (
            CropEmbedding(architecture, pretrained)
            if architecture.form == "crops"
            else RoiEmbedding(architecture, channels)
        )
        outputs = (
            architecture.words if architecture.output == "dictionary" else architecture.side**2
        )
        self.join = nn.Linear(self.branches.width * len(architecture.magnifications), outputs)

    def forward(self, *inputs: Tensor) -> Tensor:
        logits: Tensor = self.join(self.branches(*inputs).flatten(2))
        return logits

    def parts(self) -> tuple[Sequence[nn.Module], nn.Module]:
        if isinstance(self.branches, CropEmbedding):
            return [self.branches.backbone], nn.ModuleList([self.branches.embed, self.join])
        return [], self

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Compute Eq. 2, divided by the m x m labels so that one rate serves every m."""
        return functional.binary_cross_entropy_with_logits(logits, targets.flatten(2))

    def saliency(self, logits: Tensor) -> Tensor:
        return torch.unflatten(logits.sigmoid(), 2, (self.architecture.side,) * 2)


class DictionaryNet(ShapeNet):
    """DIC: a classifier over clustered shapes."""

    words: Tensor

    def __init__(self, architecture: ShapeArchitecture, channels: int, pretrained: bool) -> None:
        super().__init__(architecture, channels, pretrained)
        self.register_buffer("words", torch.zeros(architecture.words, architecture.side**2))

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Compute Eq. 1, with the nearest word as the class."""
        nearest = torch.cdist(targets.flatten(2).flatten(0, 1), self.words).argmin(1)
        return functional.cross_entropy(logits.flatten(0, 1), nearest)

    def saliency(self, logits: Tensor) -> Tensor:
        """Compute the expected shape (Eq. 8)."""
        return torch.unflatten(logits.softmax(2) @ self.words, 2, (self.architecture.side,) * 2)


class FullyConvolutional(TrainableModule):
    """FCN (Long et al., CVPR 2015): two classes for each token, enlarged by a deconvolution."""

    def __init__(self, architecture: ShapeArchitecture, channels: int) -> None:
        super().__init__()
        self.architecture = architecture
        self.score = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, 192), nn.GELU(), nn.Linear(192, 2)
        )
        self.enlarge = nn.ConvTranspose2d(2, 2, 8, stride=4, padding=2, bias=False)
        tent = 1 - (torch.arange(8) - 3.5).abs() / 4
        self.enlarge.weight.data = torch.eye(2)[..., None, None] * torch.outer(tent, tent)

    def forward(self, tokens: Tensor) -> Tensor:
        scores = self.score(tokens).transpose(1, 2).unflatten(2, (math.isqrt(tokens.shape[1]), -1))
        classes = functional.interpolate(
            self.enlarge(scores), self.architecture.side, mode="bilinear"
        )
        return classes[:, 1:] - classes[:, :1]  # Its sigmoid is the softmax of the two.

    def parts(self) -> tuple[Sequence[nn.Module], nn.Module]:
        return [], self

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits, targets)


def build(
    architecture: ShapeArchitecture, channels: int, pretrained: bool = False
) -> TrainableModule:
    """Build the shape network. `channels` are those of the trunk's tokens, if it reads any."""
    if architecture.output == "fcn":
        return FullyConvolutional(architecture, channels)
    kind = DictionaryNet if architecture.output == "dictionary" else ShapeNet
    return kind(architecture, channels, pretrained)


def cluster_shapes(shapes: Array, words: int, rng: np.random.Generator) -> Array:
    """Run k-means from distinct shapes. A word that loses its shapes stays where it is."""
    points = shapes.reshape(len(shapes), -1) / np.float32(255)
    distinct = np.unique(points, axis=0)
    centres = distinct[rng.choice(len(distinct), words, replace=len(distinct) < words)]
    for _ in range(20):
        nearest = vq(points, centres)[0]
        for word in np.unique(nearest):
            centres[word] = points[nearest == word].mean(axis=0)
    return np.asarray(centres)


class _Deployed(nn.Module):
    def __init__(self, network: TrainableModule) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.network.saliency(self.network(*inputs))


def head_to_onnx(
    network: TrainableModule, architecture: ShapeArchitecture, tokens: Sequence[int]
) -> bytes:
    """Export the head for one image and any number of boxes.

    On a trunk of these (tokens, channels), it is int8.
    """
    any_number, size = {1: torch.export.Dim("boxes")}, architecture.size
    if architecture.form == "crops":
        crops = torch.zeros(
            1, 3, len(architecture.magnifications), size, size, 3, dtype=torch.uint8
        )
        return export_graph(_Deployed(network), {"crops": crops}, "shapes", ((any_number,),))
    examples = {"tokens": torch.zeros(1, *tokens)}
    if architecture.output == "fcn":
        return export_graph(_Deployed(network), examples, "shapes")
    examples["boxes"] = torch.rand(1, 3, 4)
    return quantise(export_graph(_Deployed(network), examples, "shapes", (({}, any_number),)))
