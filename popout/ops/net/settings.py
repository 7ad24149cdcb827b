"""The settings of a saliency network and of its training. This module imports no torch."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

PATCH = 16
"""Pixels a token. DINOv2's 14 px patches are resampled, so that every stride is a power of two."""
FACE_STRIDE = 8
"""Pixels of the input for each one of the face map."""
HEAD = 64
"""Channels of an attention head."""


@dataclass(frozen=True)
class Architecture:
    """The shape of the transformer network."""

    trunk: str = "vit_small_patch14_dinov2.lvd142m"
    """A timm vision transformer."""
    size: int = 256
    """Side of the square input and of the map, in pixels: a multiple of 16."""
    taps: tuple[int, ...] = (3, 6, 8)
    """The blocks that the decoder reads, counted from 1. The trunk ends at the last."""
    width: int = 192
    """Channels of the decoder's tokens: a multiple of 64."""

    def __post_init__(self) -> None:
        if self.size < 32 or self.size % 16:
            raise ValueError("size must be a multiple of 16, and at least 32")
        if self.width < 64 or self.width % 64:
            raise ValueError("width must be a multiple of 64")
        if not self.taps or self.taps[0] < 1 or list(self.taps) != sorted(set(self.taps)):
            raise ValueError("taps must be rising block numbers, counted from 1")


@dataclass(frozen=True)
class PrunedArchitecture(Architecture):
    """A transformer whose MLPs have lost the units that it needs least."""

    size: int = 192
    hidden: tuple[int, ...] = (640, 704, 704, 640, 576, 448, 384, 384)
    """The units that each block's MLP keeps."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.hidden) != self.taps[-1] or min(self.hidden) < 1:
            raise ValueError(f"hidden must give each of {self.taps[-1]} blocks at least one unit")


@dataclass(frozen=True)
class FineArchitecture(Architecture):
    """A transformer with a deeper decoder, which draws every pixel of the map."""

    trunk: str = "vit_base_patch14_dinov2.lvd142m"
    size: int = 352
    taps: tuple[int, ...] = (3, 7, 10, 12)
    width: int = 256
    depth: int = 2
    """The decoder's transformer blocks."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.depth < 1:
            raise ValueError("depth must be at least 1")


@dataclass(frozen=True)
class RefineNetArchitecture:
    """The shape of a RefineNet. The defaults are the paper's."""

    resnet: str = "resnet101"
    """A timm ResNet."""
    size: int = 400
    """Side of the square input and of the map, in pixels."""
    width: int = 256
    """Channels of the three finer refinements. The coarsest has twice as many."""

    def __post_init__(self) -> None:
        if self.size < 64 or self.width < 1:
            raise ValueError("size must be at least 64, and width at least 1")

    @property
    def trunk(self) -> str:
        return self.resnet


AnyArchitecture = Architecture | RefineNetArchitecture


def architecture_from_json(fields: dict[str, Any]) -> AnyArchitecture:
    if "resnet" in fields:
        return RefineNetArchitecture(**fields)
    values: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()
    }
    if "hidden" in fields:
        return PrunedArchitecture(**values)
    return FineArchitecture(**values) if "depth" in fields else Architecture(**values)


@dataclass(frozen=True)
class HeadConfig:
    """How a transformer's heads are fitted, after the network itself."""

    views: int = 3000
    """New views of the training samples to learn from. With 0, the network gets no heads."""

    def __post_init__(self) -> None:
        if self.views < 0:
            raise ValueError("views cannot be negative")


@dataclass(frozen=True)
class TrainConfig:
    """How the network is fitted."""

    epochs: int = 10
    batch: int = 16
    """Images in a step, on each worker."""
    tuned_blocks: int = 6
    """How many of the trunk's last blocks learn. With 0 its features are computed once."""
    decoder_rate: float = 1e-3
    trunk_rate: float = 1e-4
    """The rate of the trunk's last block."""
    layer_decay: float = 0.8
    """Each earlier block learns at this fraction of the next one's rate."""
    weight_decay: float = 0.05
    warm_up: float = 0.04
    """The fraction of the steps over which the rates rise. They then fall linearly to zero."""
    empty_scenes: float = 0.04
    """The fraction of samples replaced by a scene without an object."""
    seed: int = 0
    muon: ClassVar[Literal["all", "decoder", None]] = None
    """The matrices that Muon fits. AdamW fits the rest."""

    def __post_init__(self) -> None:
        if self.epochs < 1 or self.batch < 1:
            raise ValueError("epochs and batch must be at least 1")
        if min(self.tuned_blocks, self.decoder_rate, self.trunk_rate, self.seed) < 0:
            raise ValueError("tuned_blocks, the rates and seed cannot be negative")
        if not (0 <= self.warm_up < 1 and 0 <= self.empty_scenes < 1):
            raise ValueError("warm_up and empty_scenes are fractions, from 0 to below 1")

    @property
    def frozen(self) -> bool:
        return self.tuned_blocks == 0

    def factor(self, progress: float) -> float:
        """Compute the share of the peak rates, when this fraction of the steps is done."""
        return progress / self.warm_up if progress < self.warm_up else self._decay(progress)

    def _decay(self, progress: float) -> float:
        return (1 - progress) / (1 - self.warm_up)


@dataclass(frozen=True)
class MuonConfig(TrainConfig):
    """Muon fits the matrices. It gets a new decoder further in a few epochs than AdamW does."""

    epochs: int = 5
    tuned_blocks: int = 0
    decoder_rate: float = 1.5e-3
    muon = "all"


@dataclass(frozen=True)
class AdapterConfig(TrainConfig):
    """Low-rank adapters learn in place of the tuned blocks' own weights."""

    batch: int = 32
    tuned_blocks: int = 12
    decoder_rate: float = 1.5e-3
    trunk_rate: float = 5e-4
    layer_decay: float = 0.9
    rank: int = 16
    muon = "decoder"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frozen or self.rank < 1:
            raise ValueError("adapters need tuned_blocks and a rank of at least 1")


@dataclass(frozen=True)
class DistillationConfig(TrainConfig):
    """A teacher sees every view that the network sees, and gives its map and its features."""

    epochs: int = 20
    batch: int = 64
    tuned_blocks: int = 8
    decoder_rate: float = 1.5e-3
    trunk_rate: float = 2e-4
    layer_decay: float = 0.85
    features: float = 2.0
    """The weight of the features' loss, beside that of the map's."""
    crops: float = 0.15
    """The fraction of samples replaced by a part of them, which only the teacher labels."""
    muon = "decoder"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frozen:
            raise ValueError("distillation needs tuned_blocks of at least 1")
        if self.features < 0 or not 0 <= self.crops <= 1:
            raise ValueError("features cannot be negative, and crops is a fraction")


@dataclass(frozen=True)
class StepDecayConfig(TrainConfig):
    """Constant rates with one drop. The defaults are those of Zhu et al. 2017, section 4.1."""

    epochs: int = 260
    decoder_rate: float = 5e-5
    trunk_rate: float = 5e-5
    layer_decay: float = 1.0
    warm_up: float = 0.0
    drop_after: int = 160
    """After this epoch the rates are a tenth as high."""

    def _decay(self, progress: float) -> float:
        return 1.0 if progress * self.epochs < self.drop_after else 0.1
