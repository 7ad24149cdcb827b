"""The settings and presets of `popout train ssd`."""

from dataclasses import dataclass, field

from popout.ops.net.settings import TrainConfig
from popout.ops.ssd.settings import Inference, Patches, Search, ShapeArchitecture
from popout.training.recipe import DataProvenance
from popout.training.samples import Split

_HEAD_ALONE = TrainConfig(epochs=6, tuned_blocks=0, decoder_rate=2e-3)
_PLAIN = Inference(refine=False)


@dataclass(frozen=True)
class Recipe:
    network: ShapeArchitecture = field(default_factory=ShapeArchitecture)
    search: Search = field(default_factory=Search)
    patches: Patches = field(default_factory=Patches)
    training: TrainConfig = _HEAD_ALONE
    inference: Inference = field(default_factory=Inference)
    data: Split = field(default_factory=Split)
    card: DataProvenance = field(default_factory=DataProvenance)

    def __post_init__(self) -> None:
        if self.network.form == "roi" and not self.training.frozen:
            raise ValueError('the form "roi" keeps its trunk frozen, so tuned_blocks must be 0')


PRESETS = {
    "ssd-hs": Recipe(),
    "ssd": Recipe(inference=_PLAIN),
    "paper": Recipe(
        ShapeArchitecture("crops", "alexnet", size=227),
        patches=Patches(100_000),
        training=TrainConfig(epochs=10, batch=8, tuned_blocks=1),
    ),
    "bin": Recipe(ShapeArchitecture(side=1), inference=_PLAIN),
    "dic": Recipe(ShapeArchitecture(output="dictionary"), inference=_PLAIN),
    "fcn": Recipe(ShapeArchitecture(output="fcn", side=64), inference=_PLAIN),
    "fine": Recipe(ShapeArchitecture(context=False), inference=_PLAIN),
    "quick": Recipe(
        ShapeArchitecture(width=128),
        Search(scales=(200,)),
        Patches(3_000),
        TrainConfig(epochs=4, batch=2, tuned_blocks=0, decoder_rate=2e-3),
        data=Split(validation=8),
    ),
}
