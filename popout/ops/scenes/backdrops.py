"""What goes behind the objects."""

import cv2
import numpy as np
from numpy.random import Generator

from popout.ops.arrays import Array, Grey, Pixels
from popout.ops.image import resize
from popout.ops.net.augment import background_crop
from popout.ops.scenes.canvas import Sample, Size, log_uniform

_LEAST_MARGIN = 0.1
"""The share of a side that must be background, for its reflections not to look like stripes."""


def plain(size: Size, rng: Generator, white: bool = False) -> Pixels:
    """Draw a studio's backdrop: flat or unevenly lit, and sometimes with a floor of its own."""
    if white or rng.random() < 0.4:
        return _lit(
            np.full(3, min(255, rng.uniform(238, 275))), size, int(rng.choice([0, 0, 5])), rng
        )
    wall, floor = (_lit(_muted(rng), size, int(rng.choice([0, 8, 25])), rng) for _ in range(2))
    if rng.random() < 0.4:
        horizon = round(size[1] * rng.uniform(0.3, 0.85))
        wall[horizon:] = _grainy(floor, rng)[horizon:]
    return wall


def _muted(rng: Generator) -> Array:
    return np.asarray(rng.uniform(10, 245) + rng.normal(0, rng.choice([0, 15, 50]), 3))


def _lit(colour: Array, size: Size, unevenness: float, rng: Generator) -> Pixels:
    light = colour + rng.normal(0, unevenness, (*rng.integers(1, 4, 2), 1))
    smooth = cv2.resize(light.astype(np.float32), size, interpolation=cv2.INTER_CUBIC)
    return smooth.clip(0, 255).astype(np.uint8)


def _grainy(pixels: Pixels, rng: Generator) -> Pixels:
    height, width = pixels.shape[:2]
    grain = log_uniform(rng, 1, 6)
    noise = rng.normal(0, rng.uniform(0, 14), (int(height / grain) + 1, int(width / grain) + 1))
    return (pixels + cv2.resize(noise, (width, height))[..., None]).clip(0, 255).astype(np.uint8)


def scenery(image: Pixels, mask: Grey, size: Size, rng: Generator) -> Pixels:
    """Tile a photo's background by reflection. Enlarged to fit, it would be told by its blur."""
    if (crop := background_crop(image, mask, rng)) is None:
        return plain(size, rng)
    zoom = min(size) / min(mask.shape) * log_uniform(rng, 1, 2.5)
    tile = resize(crop, *(max(1, round(side * zoom)) for side in crop.shape[1::-1]))
    rows, columns = (
        _reflected(np.arange(wanted) + rng.integers(side), side)
        for wanted, side in zip(size[::-1], tile.shape, strict=False)
    )
    return np.asarray(tile[rows][:, columns])


def widened(image: Pixels, mask: Grey, factors: Array, rng: Generator) -> Sample:
    """Enlarge a photo's height and width by reflecting its margins, which hold no object.

    The object keeps its own surroundings, with no pasted edge. A side that it is near stays put.
    """
    rows, columns = (
        _extended_axis(mask.max(axis=1 - axis) > 0, factors[axis], rng) for axis in range(2)
    )
    return image[rows][:, columns], mask[rows][:, columns]


def _extended_axis(occupied: Array, factor: float, rng: Generator) -> Array:
    """List the rows, or the columns, of a photo that is `factor` times as long."""
    length = len(occupied)
    before, after = (int(np.r_[side, True].argmax()) for side in (occupied, occupied[::-1]))
    shares = rng.uniform(0.1, 1, 2) * (np.array([before, after]) >= _LEAST_MARGIN * length)
    if not shares.any():
        return np.arange(length)
    first, last = (shares / shares.sum() * (factor - 1) * length).astype(int)
    head, tail = _reflected(np.arange(first), before), _reflected(np.arange(last), after)
    return np.concatenate([head[::-1], np.arange(length), length - 1 - tail])


def _reflected(places: Array, length: int) -> Array:
    """Fold places into 0 to `length`, as between two mirrors."""
    phase = places % max(1, 2 * length)
    return np.asarray(np.minimum(phase, 2 * length - 1 - phase))
