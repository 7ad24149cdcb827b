import itertools

import numpy as np
import pytest
import skimage.measure
from skimage.morphology import local_minima

from popout.ops.regions import borders
from popout.ops.ssd.fusion import fit_weights, normal_equations
from popout.ops.ssd.hierarchy import QUANTILES, Hierarchy, colour_gradient
from tests.support.photos import photo

PIXELS = np.asarray(photo().resize((64, 48)))
MASK = np.uint8(255) * (np.hypot(*np.mgrid[-20:28, -28:36]) < 15)
SALIENCY = np.float32(MASK / 400 + np.random.default_rng(0).random(MASK.shape) / 3)


def test_there_is_a_connected_basin_for_each_minimum():
    basins = Hierarchy(PIXELS).basins
    minima = local_minima(colour_gradient(PIXELS), connectivity=1)
    assert sorted(basins[minima]) == list(range(basins.max() + 1))
    assert skimage.measure.label(basins + 1, connectivity=1).max() == basins.max() + 1


def test_the_levels_are_the_contour_map_cut_at_its_quantiles():
    hierarchy, strength = Hierarchy(PIXELS), colour_gradient(PIXELS).ravel()
    first, second = borders(hierarchy.basins)
    across = np.maximum(strength[first], strength[second]).astype(float)
    labels = hierarchy.basins.flatten()
    contours = np.zeros(len(first))
    while (still := labels[first] != labels[second]).any():
        keys = np.sort([labels[first], labels[second]], axis=0).T @ [10_000, 1]
        mean, key = min((across[keys == key].mean(), key) for key in np.unique(keys[still]))
        assert mean >= contours.max() - 1e-9, "an ultrametric"
        contours[keys == key], labels[labels == key % 10_000] = mean, key // 10_000

    cuts = np.quantile(contours[contours > 0], QUANTILES, method="inverted_cdf")
    assert len(cuts) == len(hierarchy.levels) == 16
    for cut, level in zip(cuts, hierarchy.levels, strict=True):
        regions = level[hierarchy.basins].ravel()
        np.testing.assert_array_equal(regions[first] != regions[second], contours > cut)


def literal_level_maps(hierarchy):
    maps = np.zeros((16, *MASK.shape))
    for level, result in zip(hierarchy.levels, maps, strict=True):
        for region in np.unique(level):
            inside = level[hierarchy.basins] == region
            result[inside] = SALIENCY[inside].mean()
    return maps


def test_refining_is_the_weighted_sum_of_equations_4_and_5():
    hierarchy, weights = Hierarchy(PIXELS), np.random.default_rng(0).dirichlet(np.ones(16))
    expected = np.tensordot(weights, literal_level_maps(hierarchy), 1)
    np.testing.assert_allclose(hierarchy.refine(SALIENCY, weights), expected, atol=1e-5)


def test_the_weights_are_the_minimum_of_equation_6_on_the_simplex():
    hierarchies = [Hierarchy(PIXELS), Hierarchy(PIXELS[::-1].copy())]
    weights = fit_weights(
        sum(normal_equations(hierarchy, SALIENCY, MASK) for hierarchy in hierarchies)
    )
    maps = list(map(literal_level_maps, hierarchies))

    def error(w):
        return sum(np.square(MASK / 255 - np.tensordot(w, levels, 1)).sum() for levels in maps)

    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    # The problem is convex, so it is enough that no shift from one level to another helps.
    for giver, taker in itertools.permutations(np.eye(16), 2):
        assert error(weights + min(weights @ giver, 0.01) * (taker - giver)) > error(weights) - 1e-6


def test_a_plain_image_is_one_region():
    refined = Hierarchy(PIXELS * 0).refine(SALIENCY, np.full(16, 1 / 16))
    np.testing.assert_allclose(refined, SALIENCY.mean(), atol=1e-5)
