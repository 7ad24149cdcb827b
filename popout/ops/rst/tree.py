"""Growing one structured tree (section 3.1.1)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from popout.ops.arrays import Array
from popout.ops.jit import compiled
from popout.ops.rst.patterns import BITS, BYTES, expand, room_for
from popout.ops.rst.settings import ForestConfig

LEAF = -1
_PCA_ROWS = 256
"""The most patterns from which a node's principal component is found."""


class Tree(NamedTuple):
    """Nodes are in breadth-first order, so the children of split n are nodes 2n + 1 and 2n + 2."""

    features: Array
    """For each node the feature that it tests, or LEAF."""
    thresholds: Array
    """For each split. A higher value goes to the second child."""
    patterns: Array
    """The pattern of each leaf."""


def draw_rows(
    shards: Sequence[tuple[Array, Array]], config: ForestConfig, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Draw one tree's feature numbers, columns and patterns from (features, patterns) shards."""
    starts = np.cumsum([0, *(len(patterns) for _, patterns in shards)])
    rows = np.sort(rng.choice(starts[-1], min(config.rows, starts[-1]), replace=False))
    width = shards[0][0].shape[1]
    chosen = np.sort(rng.choice(width, math.ceil(width * config.feature_share), replace=False))
    ends = np.searchsorted(rows, starts)
    columns = np.empty((len(chosen), len(rows)), np.uint8)
    patterns = np.empty((len(rows), BYTES), np.uint8)
    for shard, start, first, last in zip(shards, starts, ends, ends[1:], strict=False):
        columns[:, first:last] = shard[0][rows[first:last] - start].T[chosen]
        patterns[first:last] = shard[1][rows[first:last] - start]
    return chosen, columns, patterns


def grow_tree(shards: Sequence[tuple[Array, Array]], config: ForestConfig, number: int) -> Tree:
    """Grow the forest's tree of this number, which depends on no other."""
    rng = np.random.default_rng([config.seed, number])
    chosen, columns, patterns = draw_rows(shards, config, rng)
    tree = fit_tree(columns, patterns, config, rng)
    features = np.where(tree.features == LEAF, LEAF, chosen[tree.features])
    return tree._replace(features=features.astype(np.int16))


def fit_tree(
    columns: Array, patterns: Array, config: ForestConfig, rng: np.random.Generator
) -> Tree:
    """Fit a tree on all of these (feature, row) bytes."""
    tried = math.isqrt(len(columns))
    features, values = _grow(columns, patterns, tried, config.depth, config.smallest_child, rng)
    leaves = features == LEAF
    return Tree(features, values[~leaves].astype(np.uint8), patterns[values[leaves]])


@compiled
def _grow(
    columns: Array, patterns: Array, tried: int, depth: int, smallest: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Choose each node's feature and threshold, or LEAF and the row of its pattern."""
    rows, order = np.arange(len(patterns), dtype=np.uint32), np.arange(len(columns))
    most = 2 * (len(rows) // smallest) + 1
    features, values = np.full(most, LEAF, np.int16), np.empty(most, np.int64)
    spans = np.empty((most, 3), np.int64)
    spans[0] = 0, len(rows), 0
    node, nodes = 0, 1
    while node < nodes:
        start, end, level = spans[node]
        own = rows[start:end]
        if level < depth and len(own) >= 2 * smallest:
            labels = binary_labels(patterns, own)
            if labels.any():
                features[node], values[node] = best_split(
                    columns, own, labels, order, tried, smallest, rng
                )
        if features[node] == LEAF:
            values[node] = medoid(patterns, own)
        else:
            middle = start + _partition(own, columns[features[node]], values[node])
            spans[nodes] = start, middle, level + 1
            spans[nodes + 1] = middle, end, level + 1
            nodes += 2
        node += 1
    return features[:nodes], values[:nodes]


@compiled
def _same(words: Array, first: int, second: int) -> bool:
    different = np.uint64(0)
    for word in range(BYTES // 8):
        different |= words[first, word] ^ words[second, word]
    return bool(different == 0)


@compiled
def _dot(rows: Array, row: int, vector: Array) -> np.float32:
    total = np.float32(0)
    for bit in range(BITS):
        total += np.float32(rows[row, bit]) * vector[bit]
    return total


@compiled
def _runs(patterns: Array, rows: Array, most: int) -> tuple[Array, Array]:
    """Unpack up to `most` evenly spaced rows, with a count for each run of equal ones."""
    words, count = patterns.view(np.uint64), min(len(rows), most)
    sample, slots = room_for(count)
    repeats = np.zeros(count, np.float32)
    runs, last = 0, rows[0]
    for index in range(count):
        row = rows[index * len(rows) // count]
        if not runs or not _same(words, row, last):
            expand(patterns, row, slots, runs)
            runs, last = runs + 1, row
        repeats[runs - 1] += 1
    return sample[:runs], repeats[:runs]


@compiled
def _weighted_sum(sample: Array, weights: Array, total: Array) -> None:
    total[:] = 0
    for row in range(len(sample)):
        weight = weights[row]
        for bit in range(BITS):
            total[bit] += weight * np.float32(sample[row, bit])


@compiled
def _first_component(sample: Array, repeats: Array, vector: Array) -> None:
    """Run power iteration on `vector`, in place. Rows that are all equal leave it as it is."""
    scores, moved = np.empty(len(sample), np.float32), np.empty((1, BITS), np.float32)
    for _ in range(30 if len(sample) > 1 else 0):
        mean = np.float32(0)
        for row in range(len(sample)):
            scores[row] = _dot(sample, row, vector)
            mean += scores[row] * repeats[row]
        mean /= repeats.sum()
        for row in range(len(sample)):
            scores[row] = (scores[row] - mean) * repeats[row]
        # Centred scores sum to zero, so the rows themselves need no centring.
        _weighted_sum(sample, scores, moved[0])
        length = np.sqrt(_dot(moved, 0, moved[0]))
        if length < 1e-3:
            return
        cosine = _dot(moved, 0, vector) / length
        for bit in range(BITS):
            vector[bit] = moved[0, bit] / length
        if cosine > 0.999:
            return


@compiled
def binary_labels(patterns: Array, rows: Array) -> Array:
    """Label the patterns by their side of the mean along their first principal component (Eq. 2).

    All are zero only if the patterns are all equal.
    """
    words, labels = patterns.view(np.uint64), np.zeros(len(rows), np.uint8)
    other = 1
    while other < len(rows) and _same(words, rows[other], rows[0]):
        other += 1
    if other == len(rows):
        return labels
    # The component is usually near the salient area. This start also tells two patterns apart.
    pair, slots = room_for(2)
    expand(patterns, rows[0], slots, 0)
    expand(patterns, rows[other], slots, 1)
    vector = np.empty(BITS, np.float32)
    for bit in range(BITS):
        vector[bit] = (1 + 1.25 * (np.float32(pair[0, bit]) - pair[1, bit])) / 32
    sample, repeats = _runs(patterns, rows, _PCA_ROWS)
    _first_component(sample, repeats, vector)

    scores = np.empty(len(rows))
    for index in range(len(rows)):
        if index and _same(words, rows[index], rows[index - 1]):
            scores[index] = scores[index - 1]
        else:
            expand(patterns, rows[index], slots, 0)
            scores[index] = _dot(pair, 0, vector)
    mean = scores.mean()
    for index in range(len(rows)):
        labels[index] = scores[index] > mean
    return labels


@compiled
def medoid(patterns: Array, rows: Array) -> int:
    """Find the row whose pattern is nearest to their mean (Eq. 3)."""
    sample, repeats = _runs(patterns, rows, len(rows))
    costs = np.empty(BITS, np.float32)
    _weighted_sum(sample, repeats, costs)
    for bit in range(BITS):  # For a binary z, |z - mean|^2 is z . (1 - 2 mean) and a constant.
        costs[bit] = len(rows) - 2 * costs[bit]
    best, lowest, index = 0, np.float32(np.inf), 0
    for run in range(len(sample)):
        cost = _dot(sample, run, costs)
        if cost < lowest:
            best, lowest = index, cost
        index += int(repeats[run])
    return int(rows[best])


@compiled
def best_split(
    columns: Array,
    rows: Array,
    labels: Array,
    order: Array,
    tried: int,
    smallest: int,
    rng: np.random.Generator,
) -> tuple[int, int]:
    """Choose the test with the least Gini impurity, among `tried` random features that vary.

    Returns LEAF if no test with large enough children lowers it. `order` is shuffled in place.
    """
    total, ones = len(rows), np.count_nonzero(labels)
    # Rows in the low half and ones in the high half, so that one addition counts both.
    steps, counts = 1 + (labels.astype(np.int64) << 32), np.zeros(256, np.int64)
    present = np.empty(257, np.uint8)
    # Weighted Gini impurity falls as the sum of ones^2 / rows over the children rises.
    best, feature, threshold = ones * ones / total + 1e-9, LEAF, 0
    for draw in range(len(order)):
        swap = draw + int(rng.random() * (len(order) - draw))
        order[draw], order[swap] = order[swap], order[draw]
        column = columns[order[draw]]
        for index in range(total):
            counts[column[rows[index]]] += steps[index]
        levels = np.uint64(0)
        for level in range(256):
            present[levels] = level
            levels += np.uint64(counts[level] != 0)
        below = 0
        for index in range(levels):
            below += counts[present[index]]
            counts[present[index]] = 0
            left, left_ones = below & 0xFFFFFFFF, below >> 32
            if smallest <= left <= total - smallest:
                purity = left_ones**2 / left + (ones - left_ones) ** 2 / (total - left)
                if purity > best:
                    best, feature = purity, order[draw]
                    threshold = (present[index] + present[index + 1]) // 2
        tried -= int(levels > 1)
        if not tried:
            break
    return feature, threshold


@compiled
def _partition(rows: Array, column: Array, threshold: int) -> np.int64:
    """Move the rows at or below the threshold to the front, in order. Returns how many."""
    higher, low, high = np.empty_like(rows), np.uint64(0), np.uint64(0)
    for row in rows:
        rows[low] = higher[high] = row
        above = np.uint64(column[row] > threshold)
        low, high = low + np.uint64(1) - above, high + above
    rows[low:] = higher[:high]
    return np.int64(low)
