"""A network that learns from a teacher's maps and features, on the very views that it sees."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from popout.ops.net.trainable import TrainableModule
from popout.ops.net.transformer import SaliencyNet

_MASK_SHARE = 0.5
"""Of the target, where a sample has a mask. The rest is the teacher's map."""


class Lesson(NamedTuple):
    """What the student and the teacher made of a batch."""

    logits: Tensor
    tokens: Tensor
    """The student's last features, projected to the teacher's channels."""
    taught_maps: Tensor
    taught_tokens: Tensor
    has_mask: Tensor


class Distilled(TrainableModule):
    """A student with its teacher. `features` weighs the imitation of the teacher's tokens."""

    def __init__(self, network: SaliencyNet, teacher: SaliencyNet, features: float) -> None:
        super().__init__()
        self.network, self._features = network, features
        self.projection = nn.Linear(network.trunk.channels, teacher.trunk.channels)
        self._teacher = [teacher.eval()]  # In a list, it stays out of checkpoints and of `train()`.

    def forward(
        self, images: Tensor, teacher_images: Tensor | None = None, has_mask: Tensor | None = None
    ) -> Tensor | Lesson:
        """Compute the student's logits or, given the same views at the teacher's size, a lesson."""
        logits, tokens = self.network.with_tokens(images)
        if teacher_images is None or has_mask is None:
            return logits
        maps, taught = self._teach(teacher_images)
        maps = _resized(maps[:, None], logits.shape[1])[:, 0]
        grid = taught.mT.unflatten(2, (_side(taught), -1))
        taught = _resized(grid, _side(tokens)).flatten(2).mT
        return Lesson(logits.float(), self.projection(tokens).float(), maps, taught, has_mask)

    @torch.no_grad()
    def _teach(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Run the teacher wholly in the student's precision. Autocast converts at each norm."""
        device, (teacher,) = images.device, self._teacher
        mixed = torch.is_autocast_enabled(device.type)
        dtype = torch.get_autocast_dtype(device.type) if mixed else torch.float32
        if (teacher.trunk.positions.device, teacher.trunk.positions.dtype) != (device, dtype):
            teacher.normalise.to(device)
            teacher.trunk.to(device, dtype)
            teacher.decoder.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        with torch.autocast(device.type, enabled=False):
            pixels = teacher.normalise(images).to(dtype)
            features = teacher.trunk(pixels)
            maps = teacher.decoder(pixels, features)[:, 0].float().sigmoid()
        return maps, features[..., -teacher.trunk.channels :].float()

    def parts(self) -> tuple[Sequence[nn.Module], nn.Module]:
        trunk = self.network.trunk
        (first, *blocks), decoder = self.network.parts()
        inputs = nn.ParameterList([trunk.summary, trunk.positions, *trunk.embed.parameters()])
        return [nn.ModuleList([inputs, first]), *blocks], nn.ModuleList([decoder, self.projection])

    def loss(self, lesson: Lesson, targets: Tensor) -> Tensor:
        """Sum the network's loss, on a blend of mask and map, and the tokens' cosine distance."""
        # The network's loss tells an empty scene by a target that is exactly zero.
        is_marked = torch.where(
            lesson.has_mask, targets.amax((1, 2)) > 0, lesson.taught_maps.amax((1, 2)) > 0.5
        )
        share = _MASK_SHARE * lesson.has_mask[:, None, None]
        blend = torch.lerp(lesson.taught_maps, targets, share) * is_marked[:, None, None]
        distance = 1 - functional.cosine_similarity(lesson.tokens, lesson.taught_tokens, dim=2)
        return self.network.loss(lesson.logits, blend) + self._features * distance.mean()


def _side(tokens: Tensor) -> int:
    return round(float(tokens.shape[1] ** 0.5))


def _resized(maps: Tensor, side: int) -> Tensor:
    return functional.interpolate(maps, side, mode="bilinear")
