"""Many structured trees: their stored form, and the pattern that each gives a window."""

from collections.abc import Mapping, Sequence

import numpy as np

from popout.ops.arrays import Array
from popout.ops.jit import compiled
from popout.ops.rst.patterns import BYTES
from popout.ops.rst.tree import LEAF, Tree


def pack_forest(trees: Sequence[Tree]) -> dict[str, Array]:
    """Pack trees into arrays that compress well. Equal patterns are stored once."""
    features, thresholds, patterns = map(np.concatenate, zip(*trees, strict=True))
    distinct, leaves = np.unique(patterns.view(f"V{BYTES}")[:, 0], return_inverse=True)
    return {
        "sizes": np.array([len(tree.features) for tree in trees], np.int64),
        "features": features,
        "thresholds": thresholds,
        "leaves": leaves.astype(np.uint32),
        "patterns": distinct.view(np.uint8).reshape(-1, BYTES),
    }


class Forest:
    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self.patterns = arrays["patterns"]
        self._roots = arrays["sizes"].cumsum() - arrays["sizes"]
        self._nodes = _link(self._roots, arrays["features"], arrays["thresholds"], arrays["leaves"])

    def leaves(self, features: Array) -> Array:
        """Find the pattern number of the leaf that each row of bytes reaches, as (window, tree)."""
        return np.ascontiguousarray(_descend(self._nodes, self._roots, features).T)


@compiled
def _link(roots: Array, features: Array, thresholds: Array, leaves: Array) -> Array:
    """Encode each node as (feature x 256 + threshold, first child), or (LEAF, pattern)."""
    nodes = np.empty((len(features), 2), np.int32)
    splits = tree = child = 0
    for node in range(len(features)):
        if tree < len(roots) and node == roots[tree]:
            tree, child = tree + 1, node + 1
        if features[node] == LEAF:
            nodes[node, 0], nodes[node, 1] = LEAF, leaves[node - splits]
        else:
            nodes[node, 0], nodes[node, 1] = features[node] * 256 + thresholds[splits], child
            splits, child = splits + 1, child + 2
    return nodes


@compiled
def _descend(nodes: Array, roots: Array, features: Array) -> Array:
    """Take all windows down a tree a level at a time, so that their memory reads overlap."""
    found = np.empty((len(roots), len(features)), np.uint32)
    windows, places = np.empty(len(features), np.uint32), np.empty(len(features), np.uint32)
    for tree in range(len(roots)):
        for window in range(len(features)):
            windows[window], places[window] = window, roots[tree]
        moving = np.uint64(len(features))
        while moving:
            kept = np.uint64(0)
            for index in range(moving):
                window, place = windows[index], places[index]
                test, target = nodes[place, 0], nodes[place, 1]
                found[tree, window] = target
                value = features[window, np.uint64(max(test, 0) >> 8)]
                windows[kept], places[kept] = window, target + (value > (test & 255))
                kept += np.uint64(test != LEAF)
            moving = kept
    return found
