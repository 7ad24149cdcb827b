"""Cut-outs: the mask's edge moved onto the photo's, and the backdrop taken out of its colours."""

import itertools
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from popout.ops.arrays import Grey, Pixels
from popout.ops.image import shrink_to

Field = NDArray[Any]
"""A float32 image."""

_WORKING_SIDE = 512
_TILE = 256
_SURE = 250
"""Levels from here up are certainly object, and as far from the other end certainly backdrop."""
_NOISE = 0.02
"""Squared colour distance, on a scale of 0 to 1, below which two colours cannot be told apart."""
_TRUST = 3.0
"""The most log-odds that a pixel's colour can add to the mask's, or take from them."""


def cut_out(pixels: Pixels, mask: Grey) -> NDArray[np.uint8]:
    """Extract the object as (H, W, 4) RGBA, not premultiplied.

    Near the edge a pixel is a mix, I = aF + (1 - a)B. F and B are taken from the nearest pixels
    that are surely object and surely backdrop. Where they differ, I's place between them
    corrects the mask. Then B's share is taken out of the colour, so that no fringe is left.
    """
    height, width = mask.shape
    fields = _surroundings(_working_copy(pixels), _working_copy(mask))
    scale = np.array(fields[0].shape[1::-1]) / (width, height)
    result = np.zeros((height, width, 4), np.uint8)
    for top, left in itertools.product(range(0, height, _TILE), range(0, width, _TILE)):
        tile = np.s_[top : top + _TILE, left : left + _TILE]
        levels = mask[tile]
        to_fields = np.column_stack([np.diag(scale), (np.array([left, top]) + 0.5) * scale - 0.5])
        rim = _enlarge(fields[2], to_fields, levels)
        edge = np.flatnonzero((rim > 0) | ((levels < _SURE) & (levels > 255 - _SURE)))
        if not edge.size and levels.max() < 128:
            continue
        colours = cv2.cvtColor(pixels[tile], cv2.COLOR_RGB2RGBA)
        # As one number a pixel, which numpy selects far faster than it does four.
        packed = colours.view(np.uint32)[..., 0] * (levels >= 128)
        if edge.size:
            front, back = (_enlarge(field, to_fields, levels) for field in fields[:2])
            layers = colours, levels[..., None], front, back, rim[..., None]
            packed.put(edge, _unmix(*(_at(layer, edge) for layer in layers)).view(np.uint32))
        result.view(np.uint32)[..., 0][tile] = packed
    return result


def lay_over(rgba: NDArray[np.uint8], behind: tuple[int, ...] | Pixels) -> None:
    """Put an RGBA colour, or an RGB picture of the same size, behind a cut-out, in place."""
    for top in range(0, len(rgba), _TILE):
        strip = Image.fromarray(rgba[top : top + _TILE])
        if isinstance(behind, tuple):
            backdrop = Image.new("RGBA", strip.size, behind)
        else:
            backdrop = Image.fromarray(behind[top : top + _TILE]).convert("RGBA")
        rgba[top : top + _TILE] = np.asarray(Image.alpha_composite(backdrop, strip))


def on_white(rgba: Pixels) -> Pixels:
    """Flatten RGBA to RGB, for a format without transparency."""
    if cv2.extractChannel(rgba, 3).min() < 255:
        lay_over(rgba := rgba.copy(), (255,) * 4)
    return cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)


def _working_copy(layer: Pixels) -> Pixels:
    """Shrink a layer, mostly by sampling: to average every pixel of a large photo takes long."""
    scale = 2 * _WORKING_SIDE / max(layer.shape[:2])
    if scale < 1:
        layer = cv2.resize(layer, [max(1, round(side * scale)) for side in layer.shape[1::-1]])
    return shrink_to(layer, _WORKING_SIDE)


def _at(layer: Field, places: Field) -> Field:
    """Gather pixels as (channels, places), since numpy is slow along a short last axis."""
    return np.ascontiguousarray(layer.reshape(-1, layer.shape[2]).take(places, axis=0).T)


def _enlarge(field: Field, to_field: Field, tile: Grey) -> Field:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        field, to_field, tile.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
    )


def _surroundings(pixels: Pixels, mask: Grey) -> list[Field]:
    """Map the nearest object colour, the nearest backdrop colour, and closeness to the outline."""
    planes, square = cv2.split(pixels / np.float32(255)), np.ones((3, 3), np.uint8)
    fields = []
    for side in (mask, ~mask):
        sure = cv2.erode((side >= _SURE).view(np.uint8), square)
        # Thin parts have no sure pixels, so every pixel has a small say in its own side's colour.
        fields.append(_spread(planes, sure + np.float32(1e-3) * cv2.pow(side / np.float32(255), 8)))
    outline = cv2.morphologyEx(
        (mask >= 128).view(np.uint8), cv2.MORPH_GRADIENT, square, iterations=3
    )
    return [*fields, cv2.boxFilter(outline, cv2.CV_32F, (3, 3))]


def _spread(planes: Sequence[Field], weight: Field) -> Field:
    """Fill in the weighted mean of the nearest weighted colours, by push and pull on a pyramid."""
    levels = [cv2.blur(cv2.merge([*(plane * weight for plane in planes), weight]), (3, 3))]
    while max(levels[-1].shape[:2]) > 2:
        levels.append(cv2.pyrDown(levels[-1]))
    total = levels.pop()
    for level in reversed(levels):
        total = level + np.float32(0.25) * cv2.resize(total, level.shape[1::-1])
    *sums, weights = cv2.split(total)
    means: Field = cv2.merge([plane / np.maximum(weights, 1e-20) for plane in sums])
    return means


def _unmix(pixels: Pixels, mask: Grey, front: Field, back: Field, rim: Field) -> NDArray[np.uint8]:
    """Separate a list of edge pixels from their backdrop, into (places, 4) RGBA."""
    image, prior, axis = pixels[:3] / np.float32(255), mask[0] / np.float32(255), front - back
    contrast, offset = (axis * axis).sum(0), image - back
    mix = ((offset * axis).sum(0) / (contrast + 1e-6)).clip(0, 1)
    # The colours are evidence as far as they differ, and as far as this pixel lies between them.
    trust = contrast / (contrast + 4 * np.square(offset - mix * axis).sum(0) + _NOISE)
    odds = prior * np.exp(_TRUST * trust * (2 * mix - 1))
    alpha = (1.1 * odds / (odds + 1 - prior) - 0.05).clip(0, 1)
    # F keeps the detail that the mix does not explain (after Forte and Pitie, ICIP 2021).
    # Away from the outline, a likeness to the backdrop is the object's own.
    share = alpha + rim[0] * trust * (mix - alpha)
    colour = front + alpha * (offset - share * axis)
    levels = (np.vstack([colour, alpha]).clip(0, 1) * 255).round().astype(np.uint8)
    return np.stack(list(levels), axis=1)
