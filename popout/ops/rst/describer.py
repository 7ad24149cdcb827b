"""From a window to the bytes that the trees split on, with either set of features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from popout.ops.arrays import Array, Pixels
from popout.ops.jit import compiled
from popout.ops.rst.features import paper_features
from popout.ops.rst.settings import Features
from popout.ops.rst.trunk_features import as_maps, principal_components, trunk_features
from popout.ops.rst.windows import scaled

_WINDOWS = 100
"""For each image and scale, when ranges are fitted."""


class Scene(NamedTuple):
    pixels: Pixels
    """The image at the working size."""
    maps: Sequence[Array]
    """For trunk features, the network's tokens and cells."""


@dataclass(frozen=True)
class Describer:
    """Each feature is cut to 256 even levels, between the ends of its usual range."""

    settings: Features
    components: Array
    ranges: Array
    """(lowest or highest, feature)."""

    @classmethod
    def fit(cls, settings: Features, scenes: Sequence[Scene]) -> Self:
        components, rng, rows = np.empty(0, np.float32), np.random.default_rng(0), []
        if settings.kind == "trunk":
            components = principal_components(np.concatenate([scene.maps[0] for scene in scenes]))
        for scene in scenes:
            measure = _measurer(settings, components, scene)
            for scale in settings.scales:
                shape = scaled(scene.pixels, scale).shape[:2]
                rows.append(measure(scale, rng.integers(shape, size=(_WINDOWS, 2))))
        ranges = np.quantile(np.concatenate(rows), [0.001, 0.999], axis=0)
        return cls(settings, components, ranges.astype(np.float32))

    def of(self, scene: Scene) -> Callable[[float, Array], Array]:
        """Make a function from a scale, and (y, x) centres at it, to a row of bytes each."""
        measure, (low, high) = _measurer(self.settings, self.components, scene), self.ranges
        gain = 256 / np.maximum(high - low, np.float32(1e-6))
        return lambda scale, centres: _levels(measure(scale, centres), low, gain)


def _measurer(
    settings: Features, components: Array, scene: Scene
) -> Callable[[float, Array], Array]:
    if settings.kind == "paper":
        return lambda scale, centres: paper_features(
            scaled(scene.pixels, scale), centres, settings.rectified
        )
    maps = as_maps(scene.maps[0], scene.maps[1], components)
    height, width = scene.pixels.shape[:2]
    return lambda scale, centres: trunk_features(
        maps, (round(height * scale), round(width * scale)), centres
    )


@compiled
def _levels(values: Array, low: Array, gain: Array) -> Array:
    levels = np.empty(values.shape, np.uint8)
    for row in range(len(values)):
        for column in range(len(low)):
            level = (values[row, column] - low[column]) * gain[column]
            levels[row, column] = np.int32(min(max(level, np.float32(0)), np.float32(255)))
    return levels
