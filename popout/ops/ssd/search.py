"""Selective search (Uijlings et al., IJCV 2013): merging by colour, texture, size and fill."""

import heapq

import cv2
import numpy as np

from popout.ops.arrays import Array, Pixels
from popout.ops.jit import compiled
from popout.ops.regions import touching
from popout.ops.ssd.segments import root, segment
from popout.ops.ssd.settings import Search

_COLOUR_BINS, _TEXTURE_BINS = 25, 10
_COLOURS = 3 * _COLOUR_BINS
_BINS = _COLOURS + 8 * 3 * _TEXTURE_BINS


def selective_search(pixels: Pixels, settings: Search) -> Array:
    """Propose boxes, likeliest first.

    The first is the whole image. The same pixels give the same boxes.
    """
    found, priorities, rng = [], [], np.random.default_rng(0)
    for space in (cv2.COLOR_RGB2HSV_FULL, cv2.COLOR_RGB2Lab):
        image = cv2.cvtColor(pixels, space)
        bins = pixel_bins(image)
        for labels in segment(image, settings.scales):
            regions, pairs = describe(labels, bins), touching(labels)[0]
            for first_bin in (0, _COLOURS):  # With colour, and without.
                boxes = group(*regions, pairs, first_bin)
                found.append(boxes)
                # Their ranking: a box's place from the top, blurred so that not all are large.
                priorities.append(np.arange(len(boxes) - 1, -1, -1) * rng.random(len(boxes)))
    boxes = np.concatenate(found)[np.concatenate(priorities).argsort(kind="stable")]
    boxes = boxes[(boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= settings.smallest_box]
    first = np.unique(boxes.view(np.uint64), return_index=True)[1]
    return np.asarray(boxes[np.sort(first)])


def pixel_bins(image: Pixels) -> Array:
    """Bin each pixel and channel by its level, and by its slope in each of 8 directions."""
    smooth = cv2.GaussianBlur(image, (0, 0), 1)
    right, down = (cv2.Sobel(smooth, cv2.CV_16S, dx, 1 - dx) for dx in (1, 0))
    diagonals = [cv2.addWeighted(right, 0.7, down, sign, 0) for sign in (0.7, -0.7)]
    planes = [cv2.LUT(image, (np.arange(256) * _COLOUR_BINS // 256).astype(np.uint8))]
    # Most slopes are slight, so the bins widen with the square root.
    bins = (np.sqrt(np.arange(256) / 256) * _TEXTURE_BINS).astype(np.uint8)
    for slope in (right, down, *diagonals):
        planes += [cv2.LUT(side.clip(0, 255).astype(np.uint8), bins) for side in (slope, -slope)]
    return np.stack(planes)


@compiled
def describe(labels: Array, bins: Array) -> tuple[Array, Array, Array]:
    """Measure each region's size, box and histograms.

    Those of colour sum to 1, as do those of texture.
    """
    count = labels.max() + 1
    sizes, boxes = np.zeros(count, np.float32), np.zeros((count, 4), np.int16)
    boxes[:, :2] = max(labels.shape)
    counts = np.zeros((count, _BINS), np.int32)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            region = np.uint32(labels[y, x])
            sizes[region] += 1
            boxes[region, 0], boxes[region, 1] = min(boxes[region, 0], x), min(boxes[region, 1], y)
            boxes[region, 2], boxes[region, 3] = max(boxes[region, 2], x + 1), y + 1
            for channel in range(3):
                counts[region, np.uint32(channel * _COLOUR_BINS + bins[0, y, x, channel])] += 1
                for direction in range(8):
                    start = _COLOURS + (3 * direction + channel) * _TEXTURE_BINS
                    counts[region, np.uint32(start + bins[1 + direction, y, x, channel])] += 1
    histograms = np.empty((count, _BINS), np.float32)
    for row in range(count):
        for place in range(_BINS):
            histograms[row, place] = counts[row, place] / (
                sizes[row] * (3 if place < _COLOURS else 24)
            )
    return sizes, boxes, histograms


@compiled
def _similarity(
    sizes: Array, boxes: Array, histograms: Array, a: int, b: int, first_bin: int, area: float
) -> float:
    shared = np.float32(0)
    for place in range(np.uint64(first_bin), np.uint64(_BINS)):
        shared += min(histograms[a, place], histograms[b, place])
    width = max(boxes[a, 2], boxes[b, 2]) - min(boxes[a, 0], boxes[b, 0])
    height = max(boxes[a, 3], boxes[b, 3]) - min(boxes[a, 1], boxes[b, 1])
    both = sizes[a] + sizes[b]
    return float(shared + (1 - both / area) + (1 - (width * height - both) / area))


@compiled
def group(sizes: Array, boxes: Array, histograms: Array, pairs: Array, first_bin: int) -> Array:
    """Merge the most similar neighbours until one is left. Returns every region's box, in order."""
    count, area = len(sizes), sizes.sum()
    sizes, boxes = np.concatenate((sizes, sizes[1:])), np.concatenate((boxes, boxes[1:]))
    histograms = np.concatenate((histograms, histograms[1:]))
    parents, seen = np.arange(len(sizes)), np.zeros(len(sizes), np.int64)
    neighbours = [[region] for region in range(len(sizes))]
    queue = [(np.inf, 0, 0)]
    for a, b in pairs:
        neighbours[a].append(b)
        neighbours[b].append(a)
        queue.append((-_similarity(sizes, boxes, histograms, a, b, first_bin, area), a, b))
    heapq.heapify(queue)
    for new in range(count, len(sizes)):
        _, a, b = heapq.heappop(queue)
        while parents[a] != a or parents[b] != b:
            _, a, b = heapq.heappop(queue)
        parents[a] = parents[b] = seen[new] = new
        sizes[new] = sizes[a] + sizes[b]
        for side in range(2):
            boxes[new, side] = min(boxes[a, side], boxes[b, side])
            boxes[new, side + 2] = max(boxes[a, side + 2], boxes[b, side + 2])
        share = sizes[a] / sizes[new]
        for place in range(_BINS):
            histograms[new, place] = histograms[b, place] + share * (
                histograms[a, place] - histograms[b, place]
            )
        for old in (a, b):
            for member in neighbours[old]:
                other = root(parents, member)
                if seen[other] != new:
                    seen[other] = new
                    neighbours[new].append(other)
                    similarity = _similarity(sizes, boxes, histograms, other, new, first_bin, area)
                    heapq.heappush(queue, (-similarity, other, new))
    return boxes
