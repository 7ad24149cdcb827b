"""SLIC superpixels (Achanta et al., TPAMI 2012), and values on them spread back over pixels."""

import numpy as np

from popout.ops.arrays import Array
from popout.ops.jit import compiled

_ROUNDS = 5
_COLOUR_FALL, _DISTANCE_FALL = 5.0, 100.0


def slic(lab: Array, count: int, compactness: float) -> Array:
    """Segment an image into about `count` connected regions, numbered from 0."""
    height, width = lab.shape[:2]
    step = np.sqrt(height * width / count)
    rows, columns = (max(1, round(length / step)) for length in (height, width))
    y, x = (np.mgrid[:rows, :columns].reshape(2, -1) + 0.5) * [[height / rows], [width / columns]]
    centres = np.column_stack([lab[y.astype(int), x.astype(int)], y, x]).astype(np.float32)
    planes = np.ascontiguousarray(lab.transpose(2, 0, 1))
    return _connect(_cluster(planes, centres, step, compactness), int(step * step / 4))


@compiled
def _cluster(planes: Array, centres: Array, step: float, compactness: float) -> Array:
    """Run k-means over (L, a, b, y, x), in which a centre reaches only one step."""
    _, height, width = planes.shape
    labels, pull = np.zeros((height, width), np.int32), np.float32((compactness / step) ** 2)
    for _ in range(_ROUNDS):
        nearest = np.full((height, width), np.inf, np.float32)
        for centre in range(len(centres)):
            light, a, b, row, column = centres[centre]
            left, right = max(int(column - step), 0), min(int(column + step) + 1, width)
            for y in range(max(int(row - step), 0), min(int(row + step) + 1, height)):
                down = (np.float32(y) - row) ** 2
                for x in range(np.uint32(left), np.uint32(right)):
                    colour = (
                        (planes[0, y, x] - light) ** 2
                        + (planes[1, y, x] - a) ** 2
                        + (planes[2, y, x] - b) ** 2
                    )
                    distance = colour + pull * (down + (np.float32(x) - column) ** 2)
                    labels[y, x] = np.int32(centre) if distance < nearest[y, x] else labels[y, x]
                    nearest[y, x] = min(distance, nearest[y, x])
        sums = np.zeros((len(centres), 6), np.float32)
        for y in range(height):
            for x in range(width):
                label = np.uint32(labels[y, x])
                for channel in range(3):
                    sums[label, channel] += planes[channel, y, x]
                sums[label, 3] += y
                sums[label, 4] += x
                sums[label, 5] += 1
        for centre in range(len(centres)):
            if sums[centre, 5]:
                centres[centre] = sums[centre, :5] / sums[centre, 5]
    return labels


@compiled
def _connect(clusters: Array, smallest: int) -> Array:
    """Number the connected pieces. One that is too small joins a piece beside it."""
    height, width = clusters.shape
    labels, piece = np.full((height, width), -1, np.int32), np.empty((clusters.size, 2), np.int32)
    count = 0
    for top in range(height):
        for left in range(width):
            if labels[top, left] >= 0:
                continue
            labels[top, left], piece[0, 0], piece[0, 1] = count, top, left
            size, visited = 1, 0
            while visited < size:
                for down, right in ((-1, 0), (1, 0), (0, -1), (0, 1)):
                    y, x = piece[visited, 0] + down, piece[visited, 1] + right
                    if (
                        0 <= y < height
                        and 0 <= x < width
                        and labels[y, x] < 0
                        and clusters[y, x] == clusters[top, left]
                    ):
                        labels[y, x], piece[size, 0], piece[size, 1] = count, y, x
                        size += 1
                visited += 1
            if size >= smallest or not count:
                count += 1
            else:
                beside = labels[top, left - 1] if left else labels[top - 1, left]
                for member in range(size):
                    labels[piece[member, 0], piece[member, 1]] = beside
    return labels


@compiled
def upsample(
    values: Array, labels: Array, lab: Array, means: Array, starts: Array, nearby: Array
) -> Array:
    """Filter bilaterally: each pixel averages the superpixels round it by colour and distance.

    `means` holds each superpixel's (L, a, b, y, x). Superpixel n and those that it touches are
    `nearby[starts[n] : starts[n + 1]]`.
    """
    level = np.empty(len(values), np.bool_)
    for region in range(len(values)):
        level[region] = np.ptp(values[nearby[starts[region] : starts[region + 1]]]) < 1e-3
    result = np.empty(labels.shape, np.float32)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            region = labels[y, x]
            if level[region]:
                result[y, x] = values[region]
                continue
            total = weights = 0.0
            for index in range(starts[region], starts[region + 1]):
                other = nearby[index]
                colour = (
                    (lab[y, x, 0] - means[other, 0]) ** 2
                    + (lab[y, x, 1] - means[other, 1]) ** 2
                    + (lab[y, x, 2] - means[other, 2]) ** 2
                )
                distance = (y - means[other, 3]) ** 2 + (x - means[other, 4]) ** 2
                weight = np.exp(
                    np.float32(-np.sqrt(colour) / _COLOUR_FALL - np.sqrt(distance) / _DISTANCE_FALL)
                )
                total, weights = total + weight * values[other], weights + weight
            result[y, x] = total / weights
    return result
