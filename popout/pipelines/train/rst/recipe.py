"""The settings and presets of `popout train rst`."""

from dataclasses import dataclass, field

from popout.ops.rst.settings import Features, Growth, Inference, Quotas
from popout.pipelines.train.recipe import Credit
from popout.pipelines.train.samples import Split


@dataclass(frozen=True)
class Recipe:
    features: Features = field(default_factory=Features)
    patches: Quotas = field(default_factory=Quotas)
    forest: Growth = field(default_factory=Growth)
    inference: Inference = field(default_factory=Inference)
    data: Split = field(default_factory=Split)
    card: Credit = field(default_factory=Credit)

    def __post_init__(self) -> None:
        if len(self.features.scales) != len(self.inference.strides):
            raise ValueError("[inference] needs one of its strides for each of the scales")


PRESETS = {
    "paper": Recipe(),
    "trunk": Recipe(Features("trunk"), inference=Inference(network_share=0.75, haze=0.075)),
    "quick": Recipe(
        patches=Quotas(5_000, 5_000, 10_000),
        forest=Growth(trees=16, rows=10_000),
        data=Split(validation=8),
    ),
}
