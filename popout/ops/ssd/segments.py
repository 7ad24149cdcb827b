"""Graph-based segmentation (Felzenszwalb and Huttenlocher, IJCV 2004)."""

from collections.abc import Iterable

import cv2
import numpy as np

from popout.ops.arrays import Array, Pixels
from popout.ops.jit import compiled

_SIGMA = 0.8
_STEPS = 16
"""Edge weights are rounded to this part of a level, so that a counting sort can order them."""


def segment(pixels: Pixels, scales: Iterable[int]) -> list[Array]:
    """Number the regions for each k. Regions under k pixels are then joined to a neighbour."""
    smooth = cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), _SIGMA)
    edges = _sorted_edges(smooth)
    return [
        _segment(edges, pixels.shape[0] * pixels.shape[1], k).reshape(pixels.shape[:2])
        for k in scales
    ]


@compiled
def _sorted_edges(image: Array) -> Array:
    """List (pixel, its neighbour to the right or below, weight), lightest first."""
    height, width, channels = image.shape
    weights, starts = np.full((height, width, 2), -1, np.int32), np.zeros(512 * _STEPS, np.int32)
    for y in range(height):
        for x in range(width):
            for down in range(2):
                if y + down < height and x + 1 - down < width:
                    total = np.float32(0)
                    for channel in range(channels):
                        total += (
                            image[y, x, channel] - image[y + down, x + 1 - down, channel]
                        ) ** 2
                    weights[y, x, down] = np.sqrt(total) * _STEPS + 0.5
                    starts[weights[y, x, down] + 1] += 1
    starts = starts.cumsum().astype(np.int32)
    edges = np.empty((starts[-1], 3), np.uint32)
    for index, weight in enumerate(weights.ravel()):
        if weight >= 0:
            pixel, place = index >> 1, starts[weight]
            edges[place, 0], edges[place, 1], edges[place, 2] = (
                pixel,
                pixel + (width if index & 1 else 1),
                weight,
            )
            starts[weight] += 1
    return edges


@compiled
def _segment(edges: Array, pixels: int, k: int) -> Array:
    parents, sizes = np.arange(pixels, dtype=np.uint32), np.ones(pixels, np.int32)
    limits = np.full(pixels, k * _STEPS, np.float32)
    refused, count = np.empty(len(edges), np.uint32), 0
    for edge in range(len(edges)):
        a, b, weight = root(parents, edges[edge, 0]), root(parents, edges[edge, 1]), edges[edge, 2]
        if a == b:
            continue
        if weight <= min(limits[a], limits[b]):
            a = _join(parents, sizes, a, b)
            limits[a] = weight + k * _STEPS / sizes[a]
        else:
            refused[count], count = edge, count + 1
    for edge in refused[:count]:
        a, b = root(parents, edges[edge, 0]), root(parents, edges[edge, 1])
        if a != b and min(sizes[a], sizes[b]) < k:
            _join(parents, sizes, a, b)
    return numbered(parents)


@compiled
def _join(parents: Array, sizes: Array, a: int, b: int) -> int:
    larger, smaller = (a, b) if sizes[a] >= sizes[b] else (b, a)
    parents[smaller] = larger
    sizes[larger] += sizes[smaller]
    return larger


@compiled
def root(parents: Array, member: int) -> int:
    """Find the set that holds a member, in a forest of disjoint sets."""
    while parents[member] != member:
        parents[member] = parents[parents[member]]
        member = parents[member]
    return member


@compiled
def numbered(parents: Array) -> Array:
    """Number each member's set, from 0 in order of appearance."""
    numbers, labels = np.full(len(parents), -1, np.int32), np.empty(len(parents), np.int32)
    count = 0
    for member in range(len(parents)):
        top = root(parents, parents[member])
        if numbers[top] < 0:
            numbers[top], count = count, count + 1
        labels[member] = numbers[top]
    return labels
