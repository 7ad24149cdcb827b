"""RefineNet (Lin et al., CVPR 2017) with two classes: the proposal network of Zhu et al. 2017."""

from collections.abc import Sequence

import timm
from torch import Tensor, nn
from torch.nn import functional

from popout.ops.net.settings import RefineNetArchitecture
from popout.ops.net.trainable import Normalise, TrainableModule

_POOLINGS = 4


def _convolution(inputs: int, outputs: int, silent: bool = False) -> nn.Conv2d:
    """Make a convolution. Without normalisation, a residual branch must start `silent`, at zero."""
    layer = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    if silent:
        nn.init.zeros_(layer.weight)
    return layer


def _enlarge(maps: Tensor, size: Sequence[int]) -> Tensor:
    return functional.interpolate(maps, tuple(size), mode="bilinear")


class ResidualUnit(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = _convolution(width, width)
        self.second = _convolution(width, width, silent=True)

    def forward(self, maps: Tensor) -> Tensor:
        change: Tensor = self.second(self.first(maps.relu()).relu())
        return maps + change


def _units(width: int, count: int) -> nn.Sequential:
    return nn.Sequential(*(ResidualUnit(width) for _ in range(count)))


class ChainedPooling(nn.Module):
    """Each link pools the last one's output, so the sum sees ever more of the background."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.links = nn.ModuleList(_convolution(width, width) for _ in range(_POOLINGS))

    def forward(self, maps: Tensor) -> Tensor:
        total = chain = maps.relu()
        for link in self.links:
            chain = link(functional.max_pool2d(chain, 5, stride=1, padding=2))
            total = total + chain
        return total


class Refinement(nn.Module):
    """Joins one stage of the trunk to the refinement of the coarser stages, if there are any."""

    def __init__(self, channels: int, width: int, coarser: int | None) -> None:
        super().__init__()
        self.own = nn.Sequential(_convolution(channels, width), _units(width, 2))
        if coarser:
            self.own.append(_convolution(width, width))
            self.coarser = nn.Sequential(_units(coarser, 2), _convolution(coarser, width))
        self.out = nn.Sequential(ChainedPooling(width), ResidualUnit(width))

    def forward(self, stage: Tensor, coarser: Tensor | None) -> Tensor:
        fused = self.own(stage)
        if coarser is not None:
            fused = fused + _enlarge(self.coarser(coarser), fused.shape[2:])
        refined: Tensor = self.out(fused)
        return refined


class Cascade(nn.Module):
    """Four refinements, from stride 32 to stride 4, and the classifier."""

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        widths = [2 * width, width, width, width]
        self.refinements = nn.ModuleList(
            map(Refinement, reversed(channels), widths, [None, *widths[:-1]])
        )
        # One logit: a softmax over two classes depends only on their difference.
        self.classify = nn.Sequential(_units(width, 2), nn.Conv2d(width, 1, 3, padding=1))

    def forward(self, stages: Sequence[Tensor]) -> Tensor:
        refined = None
        for refinement, stage in zip(self.refinements, reversed(stages), strict=True):
            refined = refinement(stage, refined)
        logits: Tensor = self.classify(refined)
        return logits


class RefineNet(TrainableModule):
    """(N, size, size, 3) RGB bytes -> (N, size, size) logits."""

    def __init__(self, architecture: RefineNetArchitecture, pretrained: bool = False) -> None:
        super().__init__()
        self.architecture = architecture
        self.normalise = Normalise(architecture.size)
        self.trunk = timm.create_model(
            architecture.resnet, pretrained=pretrained, features_only=True, out_indices=range(-4, 0)
        )
        self.decoder = Cascade(self.trunk.feature_info.channels(), architecture.width)

    def forward(self, images: Tensor) -> Tensor:
        stages = self.trunk(self.normalise(images).permute(0, 3, 1, 2))
        return _enlarge(self.decoder(stages).float(), images.shape[1:3])[:, 0]

    def parts(self) -> tuple[Sequence[nn.Module], nn.Module]:
        return [
            part for part in self.trunk.children() if any(True for _ in part.parameters())
        ], self.decoder

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits, targets)
