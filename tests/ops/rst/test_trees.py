import numpy as np
import pytest

from popout.ops.rst.forest import Forest, pack_forest
from popout.ops.rst.patterns import pack, unpack
from popout.ops.rst.settings import ForestConfig
from popout.ops.rst.tree import (
    LEAF,
    best_split,
    binary_labels,
    draw_rows,
    fit_tree,
    grow_tree,
    medoid,
)


def half_planes(count, seed=0):
    """Patterns cut by a line. The first two features tell its direction and place."""
    rng = np.random.default_rng(seed)
    features = rng.integers(0, 256, (count, 4), np.uint8)
    angle, offset = (features[:, n, None, None] / 255 for n in (0, 1))
    y, x = np.mgrid[-8:9, -8:9]
    return features, pack(x * np.cos(3 * angle) + y * np.sin(3 * angle) > 30 * offset - 15)


def every(patterns):
    return np.arange(len(patterns), dtype=np.uint32)


def flat(patterns):
    return unpack(patterns).reshape(len(patterns), -1).astype(float)


def walk(tree, row):
    """The leaf's number and depth, by following the stored tree a node at a time."""
    node = depth = 0
    while tree.features[node] != LEAF:
        split = np.count_nonzero(tree.features[:node] != LEAF)
        node, depth = 2 * split + 1 + (row[tree.features[node]] > tree.thresholds[split]), depth + 1
    return np.count_nonzero(tree.features[:node] == LEAF), depth


@pytest.mark.parametrize(("count", "agreement"), [(16, 1), (200, 0.99), (5000, 0.98)])
@pytest.mark.parametrize("seed", range(3))
def test_labels_are_the_sign_of_the_first_component(count, agreement, seed):
    patterns = half_planes(count, seed)[1]
    centred = flat(patterns) - flat(patterns).mean(0)
    expected = centred @ np.linalg.svd(centred, full_matrices=False)[2][0] > 0
    same = np.mean(binary_labels(patterns, every(patterns)) == expected)
    assert max(same, 1 - same) >= agreement


def test_labels_find_a_component_that_is_not_the_area():
    left = np.zeros((17, 17), bool)
    left[:, :8] = True
    patterns = pack(np.array([left, left[:, ::-1]] * 10))
    assert binary_labels(patterns, every(patterns)).tolist() in ([0, 1] * 10, [1, 0] * 10)


def test_one_odd_pattern_among_thousands_is_told_apart_and_equal_ones_are_not():
    labels = np.zeros((3000, 17, 17), bool)
    assert not binary_labels(pack(labels), every(labels)).any()
    labels[1234, 3, 3] = True
    assert binary_labels(pack(labels), every(labels)).sum() in (1, 2999)


@pytest.mark.parametrize("seed", range(5))
def test_a_leaf_takes_the_pattern_nearest_to_the_mean(seed):
    patterns = half_planes(12, seed)[1].repeat([1, 3, 1, 2] * 3, axis=0)
    distances = ((flat(patterns) - flat(patterns).mean(0)) ** 2).sum(1)
    assert distances[medoid(patterns, every(patterns))] == pytest.approx(distances.min())


@pytest.mark.parametrize("seed", range(5))
def test_the_split_has_the_least_gini_impurity(seed):
    rng = np.random.default_rng(seed)
    columns, labels = rng.integers(0, 256, (6, 90), np.uint8), rng.integers(0, 2, 90, np.uint8)

    def impurity(feature, threshold):
        sides = labels[columns[feature] <= threshold], labels[columns[feature] > threshold]
        if min(map(len, sides)) < 8:
            return np.inf
        return sum(len(side) * (1 - side.mean() ** 2 - (1 - side.mean()) ** 2) for side in sides)

    found = best_split(columns, every(labels), labels, np.arange(6), 6, 8, rng)
    assert impurity(*found) == pytest.approx(min(impurity(*test) for test in np.ndindex(6, 256)))


def test_constant_features_are_passed_over_and_never_split_on():
    columns, labels = np.zeros((30, 20), np.uint8), np.repeat(np.uint8([0, 1]), 10)
    arguments = every(labels), labels, np.arange(30), 1, 8, np.random.default_rng(0)
    assert best_split(columns, *arguments)[0] == LEAF
    columns[17] = 200 * labels + 50
    assert best_split(columns, *arguments) == (17, 150)


@pytest.mark.parametrize("depth", [3, 64])
def test_a_tree_keeps_to_its_limits_and_its_leaves_are_medoids(depth):
    features, patterns = half_planes(1500)
    tree = fit_tree(
        np.ascontiguousarray(features.T),
        patterns,
        ForestConfig(depth=depth),
        np.random.default_rng(0),
    )
    leaves, depths = np.array([walk(tree, row) for row in features]).T
    assert depths.max() == 3 if depth == 3 else depths.max() > 6
    assert np.bincount(leaves, minlength=len(tree.patterns)).min() >= 8
    for leaf, pattern in enumerate(flat(tree.patterns)):
        members = flat(patterns[leaves == leaf])
        assert ((pattern - members.mean(0)) ** 2).sum() == pytest.approx(
            ((members - members.mean(0)) ** 2).sum(1).min()
        )


def test_a_packed_forest_routes_as_its_trees_do_and_has_learned():
    growth = ForestConfig(rows=3000, feature_share=1)
    trees = [grow_tree([half_planes(5000)], growth, number) for number in range(5)]
    trees.append(grow_tree([half_planes(9)], growth, 0))  # A single leaf.
    forest, (features, truth) = Forest(pack_forest(trees)), half_planes(200, seed=1)
    found = forest.patterns[forest.leaves(features)]
    np.testing.assert_array_equal(
        found, [[tree.patterns[walk(tree, row)[0]] for tree in trees] for row in features]
    )
    assert np.abs(flat(found[:, 0]) - flat(truth)).mean() < 0.08
    assert len(forest.patterns) < sum(len(tree.patterns) for tree in trees)


def test_a_trees_rows_do_not_depend_on_how_the_pool_is_cut():
    features, patterns = half_planes(500)
    parts = list(
        zip(*(np.split(array, [100, 100, 333]) for array in (features, patterns)), strict=True)
    )
    growth = ForestConfig(rows=200, feature_share=0.5)
    whole, cut = (
        draw_rows(pool, growth, np.random.default_rng(3))
        for pool in ([(features, patterns)], parts)
    )
    np.testing.assert_equal(cut, whole)
    assert whole[1].shape == (2, 200)
