"""Small heads on a fitted network: where faces are, and how wrong its map is likely to be.

They hold only convolutions, which export leaves in float32.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from popout.ops.net.settings import FACE_STRIDE, PATCH
from popout.ops.net.trainable import TrainableModule

_WIDTH = 32
_UNLABELLED_SUBJECT = 0.05
"""The weight of a subject in which no face was labelled. It may be an animal, whose face the
detector of human faces missed."""
_LEAST_ERROR = 0.004


def _as_grid(tokens: Tensor) -> Tensor:
    """Arrange (N, tokens, C) as (N, C, side, side)."""
    return torch.unflatten(tokens, 1, (round(tokens.shape[1] ** 0.5), -1)).permute(0, 3, 1, 2)


def patch_statistics(logits: Tensor) -> Tensor:
    """Summarise (N, H, W) logits in each token's patch, as (N, 5, side, side) means.

    They are: the share that is salient; the expected shares of false positives and of false
    negatives, if the levels were probabilities; and the doubt in two flatter copies of the map.
    """
    saliency, salient = logits.sigmoid(), (logits > 0).to(logits.dtype)
    doubts = [(-logits.abs() / temperature).sigmoid() ** 2 for temperature in (2, 5)]
    layers = [salient, salient * (1 - saliency), (1 - salient) * saliency, *doubts]
    return functional.avg_pool2d(torch.stack(layers, dim=1), PATCH)


class FaceHead(TrainableModule):
    """(N, tokens, C) features -> logits of faces, one for every `FACE_STRIDE` pixels a side."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        cells = PATCH // FACE_STRIDE
        self.layers = nn.Sequential(
            nn.Conv2d(channels, _WIDTH, 1),
            nn.ReLU(),
            nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1),
            nn.ReLU(),
            last := nn.Conv2d(_WIDTH, cells**2, 1),
            nn.PixelShuffle(cells),
        )
        assert last.bias is not None
        nn.init.constant_(last.bias, -4)  # Faces are rare.

    def forward(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.layers(_as_grid(tokens))
        return logits[:, 0]

    def parts(self) -> tuple[Sequence[nn.Module], nn.Module]:
        return [], self

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Compute cross entropy. `targets` holds (N, 2, H, W) maps of the faces and the subject."""
        faces, subject = targets.unbind(1)
        unlabelled = subject * (faces.amax((1, 2), keepdim=True) < 0.5)
        weights = 1 + 2 * faces - (1 - _UNLABELLED_SUBJECT) * unlabelled
        return functional.binary_cross_entropy_with_logits(logits, faces, weights)


class ErrorHead(TrainableModule):
    """Features and `patch_statistics` -> the logit of 1 - IoU, and then each patch's error.

    It starts as the error that the map's own levels imply, and learns a correction. So a few
    samples cannot make it much worse than that. The patches' errors give each sample hundreds of
    targets in place of one.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(channels, _WIDTH // 2, 1)
        self.patches = nn.Sequential(
            nn.Conv2d(_WIDTH // 2 + 10, _WIDTH, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(_WIDTH, 1, 1),
        )
        self.correct = nn.Sequential(
            nn.Conv2d(6, _WIDTH, 1), nn.ReLU(), last := nn.Conv2d(_WIDTH, 1, 1, bias=False)
        )
        nn.init.zeros_(last.weight)

    def forward(self, tokens: Tensor, statistics: Tensor) -> Tensor:
        local = [self.narrow(_as_grid(tokens)), statistics, _log(statistics)]
        patches = self.patches(torch.cat(local, dim=1)).float() - 4
        means = torch.cat([statistics, patches.sigmoid()], dim=1).mean((2, 3), keepdim=True)
        salient, false_positives, false_negatives = means[:, :3].unbind(1)
        wrong, right = false_positives + false_negatives, salient - false_positives
        implied = torch.log((wrong + 1e-6) / (right + 1e-4))
        error = implied.flatten(1) + self.correct(_log(means)).flatten(1)
        return torch.cat([error, patches.flatten(1)], dim=1)

    def parts(self) -> tuple[Sequence[nn.Module], nn.Module]:
        return [], self

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Compare the whole error as a logit, so that good masks are ranked as well as bad ones."""
        whole = functional.smooth_l1_loss(logits[:, 0], targets[:, 0].logit(_LEAST_ERROR), beta=0.5)
        return whole + 10 * functional.binary_cross_entropy_with_logits(
            logits[:, 1:], targets[:, 1:]
        )


def _log(shares: Tensor) -> Tensor:
    """Spread shares from 0 to 1 over about -1 to 1."""
    return torch.log(shares + 1e-5) / 5 + 1


class Heads(nn.Module):
    """The outputs that follow a network's map: its estimated 1 - IoU, and perhaps its face map."""

    def __init__(self, channels: int, faces: bool) -> None:
        super().__init__()
        self.error = ErrorHead(channels)
        self.faces = FaceHead(channels) if faces else None

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.named_children()]

    def forward(self, logits: Tensor, tokens: Tensor) -> list[Tensor]:
        # The error and not the IoU, because bfloat16 has few values near 1.
        error = self.error(tokens, patch_statistics(logits.float()))[:, 0].float().sigmoid()
        return [error, to_bytes(self.faces(tokens))] if self.faces else [error]


def to_bytes(logits: Tensor) -> Tensor:
    """Turn logits into levels from 0 to 255."""
    return (logits.float().sigmoid() * 255 + 0.5).to(torch.uint8)
