"""The settings and presets of `popout train net`."""

from dataclasses import dataclass, field

from popout.ops.net.settings import (
    AdapterConfig,
    AnyArchitecture,
    Architecture,
    DistillationConfig,
    FineArchitecture,
    HeadConfig,
    MuonConfig,
    PrunedArchitecture,
    RefineNetArchitecture,
    StepDecayConfig,
    TrainConfig,
)
from popout.ops.scenes.settings import Mix
from popout.training.recipe import DataProvenance
from popout.training.samples import Split, SplitWithUnseen


@dataclass(frozen=True)
class Recipe:
    network: AnyArchitecture = field(default_factory=Architecture)
    training: TrainConfig = field(default_factory=TrainConfig)
    mix: Mix = field(default_factory=Mix)
    heads: HeadConfig = field(default_factory=HeadConfig)
    data: Split = field(default_factory=Split)
    card: DataProvenance = field(default_factory=DataProvenance)


PRESETS = {
    "tuned": Recipe(),
    "frozen": Recipe(training=TrainConfig(tuned_blocks=0, epochs=6)),
    "finetune": Recipe(
        training=TrainConfig(epochs=5, batch=8, decoder_rate=2e-4, trunk_rate=3e-5),
        mix=Mix(scenes=0.5),
    ),
    "best": Recipe(FineArchitecture(), MuonConfig()),
    "fast": Recipe(
        PrunedArchitecture(),
        TrainConfig(epochs=6, tuned_blocks=8, decoder_rate=2e-4, trunk_rate=4e-5, layer_decay=0.9),
    ),
    "adapted": Recipe(FineArchitecture(), AdapterConfig(), data=SplitWithUnseen()),
    "distilled": Recipe(training=DistillationConfig(), data=SplitWithUnseen()),
    "distilled-fast": Recipe(
        PrunedArchitecture(hidden=(576, 576, 576, 512, 512, 384, 384, 320)),
        DistillationConfig(decoder_rate=1e-3, trunk_rate=3e-4, layer_decay=0.9, features=1.0),
        data=SplitWithUnseen(),
    ),
    "refinenet": Recipe(
        RefineNetArchitecture(), StepDecayConfig(), Mix(scenes=0), HeadConfig(views=0)
    ),
    "quick": Recipe(
        Architecture(size=96, taps=(1, 2), width=64),
        TrainConfig(epochs=2, batch=4, tuned_blocks=1),
        Mix(scenes=0.25),
        HeadConfig(views=100),
        Split(validation=8),
    ),
}
