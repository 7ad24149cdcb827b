"""The settings and presets of `popout train net`."""

from dataclasses import dataclass, field

from popout.ops.net.settings import (
    AnyArchitecture,
    Architecture,
    FineArchitecture,
    MuonSchedule,
    PrunedArchitecture,
    RefineNetArchitecture,
    Schedule,
    StepSchedule,
)
from popout.pipelines.train.recipe import Credit
from popout.pipelines.train.samples import Split


@dataclass(frozen=True)
class Recipe:
    network: AnyArchitecture = field(default_factory=Architecture)
    training: Schedule = field(default_factory=Schedule)
    data: Split = field(default_factory=Split)
    card: Credit = field(default_factory=Credit)


PRESETS = {
    "tuned": Recipe(),
    "frozen": Recipe(training=Schedule(tuned_blocks=0, epochs=6)),
    "finetune": Recipe(training=Schedule(epochs=5, batch=8, decoder_rate=2e-4, trunk_rate=3e-5)),
    "best": Recipe(FineArchitecture(), MuonSchedule()),
    "fast": Recipe(
        PrunedArchitecture(),
        Schedule(epochs=6, tuned_blocks=8, decoder_rate=2e-4, trunk_rate=4e-5, layer_decay=0.9),
    ),
    "refinenet": Recipe(RefineNetArchitecture(), StepSchedule()),
    "quick": Recipe(
        Architecture(size=96, taps=(1, 2), width=64),
        Schedule(epochs=2, batch=4, tuned_blocks=1),
        Split(validation=8),
    ),
}
