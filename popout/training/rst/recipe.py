"""The settings and presets of `popout train rst`."""

from dataclasses import dataclass, field

from popout.ops.rst.settings import Features, ForestConfig, Inference, Quotas
from popout.training.recipe import DataProvenance
from popout.training.samples import Split


@dataclass(frozen=True)
class Recipe:
    features: Features = field(default_factory=Features)
    patches: Quotas = field(default_factory=Quotas)
    forest: ForestConfig = field(default_factory=ForestConfig)
    inference: Inference = field(default_factory=Inference)
    data: Split = field(default_factory=Split)
    card: DataProvenance = field(default_factory=DataProvenance)

    def __post_init__(self) -> None:
        if len(self.features.scales) != len(self.inference.strides):
            raise ValueError("[inference] needs one of its strides for each of the scales")


PRESETS = {
    "paper": Recipe(),
    "trunk": Recipe(Features("trunk"), inference=Inference(network_share=0.75, haze=0.075)),
    "quick": Recipe(
        patches=Quotas(5_000, 5_000, 10_000),
        forest=ForestConfig(trees=16, rows=10_000),
        data=Split(validation=8),
    ),
}
