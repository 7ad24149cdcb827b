"""Features from the proposal network's own maps, as the paper's conclusion proposes."""

import math

import numpy as np

from popout.ops.arrays import Array
from popout.ops.jit import compiled

COMPONENTS = 24
_OFFSETS = np.array([(y, x) for y in (-6, 0, 6) for x in (-6, 0, 6)])
"""A pattern is a layout, so each map is read at nine places of the window."""


def principal_components(tokens: Array) -> Array:
    """Find the directions in which these tokens vary most, as (channels, COMPONENTS)."""
    directions = np.linalg.eigh(np.cov(tokens, rowvar=False))[1]
    return np.ascontiguousarray(directions[:, : -COMPONENTS - 1 : -1], np.float32)


def as_maps(tokens: Array, cells: Array, components: Array) -> list[Array]:
    """Reshape the network's outputs to (H, W, C) maps, the tokens reduced to their components."""
    side = math.isqrt(len(tokens))
    return [
        (tokens @ components).reshape(side, side, -1),
        np.ascontiguousarray(cells.transpose(1, 2, 0)),
    ]


def trunk_features(maps: list[Array], shape: tuple[int, ...], centres: Array) -> Array:
    """Compute a row of floats for the window round each (y, x) pixel of an image of this shape."""
    places = (centres[:, None] + _OFFSETS + 0.5).reshape(-1, 2) / shape
    columns = [
        _bilinear(layer, places).reshape(-1, len(_OFFSETS) * layer.shape[2]) for layer in maps
    ]
    return np.concatenate(columns, axis=1)


@compiled
def _bilinear(layer: Array, places: Array) -> Array:
    """Interpolate a map's values at (y, x) places that run from 0 to 1."""
    height, width, channels = layer.shape
    values = np.empty((len(places), channels), np.float32)
    for index in range(len(places)):
        y = min(max(places[index, 0] * height - 0.5, 0), height - 1)
        x = min(max(places[index, 1] * width - 0.5, 0), width - 1)
        top, left = min(int(y), height - 2), min(int(x), width - 2)
        down, right = np.float32(y - top), np.float32(x - left)
        a = layer[top, left]
        b = layer[top, left + 1]
        c = layer[top + 1, left]
        d = layer[top + 1, left + 1]
        for channel in range(channels):
            upper = a[channel] + right * (b[channel] - a[channel])
            lower = c[channel] + right * (d[channel] - c[channel])
            values[index, channel] = upper + down * (lower - upper)
    return values
