import math

import numpy as np
import pytest
import skimage.measure
import skimage.segmentation
from scipy.optimize import approx_fprime, minimize
from scipy.sparse import csr_array

from popout.ops.image import to_lab
from popout.ops.regions import region_means
from popout.ops.rst import propagation
from popout.ops.rst.superpixels import slic
from tests.support.photos import photo

PIXELS = np.asarray(photo().resize((80, 60)))
COLOURS = np.random.default_rng(0).normal(size=(80, 3)) * [20, 6, 3]
NEIGHBOURS = propagation.nearest_neighbours(propagation.squared_distances(COLOURS), 6)


def literal_error(sigma):
    total = 0
    for colour, near in zip(COLOURS, COLOURS[NEIGHBOURS], strict=True):
        weights = np.exp(-(np.linalg.norm((colour - near) / sigma, axis=1) ** 2))
        total += np.sum((colour - weights @ near / weights.sum()) ** 2)
    return total


def test_the_reconstruction_error_and_its_gradient_are_equation_8():
    sigma = np.array([5.0, 3.0, 8.0])
    error, gradient = propagation.reconstruction_error(COLOURS, NEIGHBOURS, sigma)
    assert error == pytest.approx(literal_error(sigma))
    np.testing.assert_allclose(
        gradient, approx_fprime(np.log(sigma), lambda s: literal_error(np.exp(s))), rtol=1e-3
    )


def test_the_fitted_sigma_is_near_the_minimum():
    best = minimize(lambda s: literal_error(np.exp(s)), np.log([6, 6, 6]), method="Nelder-Mead").fun
    assert literal_error(propagation.fit_sigma(COLOURS, NEIGHBOURS)) < 1.01 * best


def test_the_closed_form_minimises_equation_9():
    rng = np.random.default_rng(0)
    edges, seeds = np.triu(rng.random((12, 12)) * (rng.random((12, 12)) < 0.5), 1), rng.random(12)
    edges += edges.T
    edges[0] = edges[:, 0] = 0

    def energy(y):
        return edges.sum(1) @ (y - seeds) ** 2 + (edges * (y[:, None] - y) ** 2).sum() / 2

    found = propagation.propagate(seeds, csr_array(edges))
    np.testing.assert_allclose(found, minimize(energy, seeds).x, atol=1e-4)
    assert found[0] == pytest.approx(seeds[0])


@pytest.mark.parametrize("beta", [0.0, 0.8, 1.0])
def test_refining_is_equations_6_7_and_10_and_a_bilateral_filter(beta):
    graph, lab = propagation.Graph(PIXELS, 40, 15), to_lab(PIXELS).astype(float)
    labels, saliency = graph.labels, np.float32(np.hypot(*np.mgrid[-30:30, -40:40]) < 20)
    regions = [labels == number for number in range(labels.max() + 1)]
    colours = np.array([lab[region].mean(0) for region in regions])
    places = np.array([np.argwhere(region).mean(0) for region in regions])
    touch = np.zeros((len(regions),) * 2, bool)
    for first, second in ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])):
        touch[first, second] = touch[second, first] = True
    adjacent = touch & ~np.eye(len(regions), dtype=bool)
    distances = np.linalg.norm(colours[:, None] - colours, axis=2)
    w_a = np.exp(-((distances / (distances.max() / 3)) ** 2)) * adjacent
    neighbours = distances.argsort(1)[:, 1 : 1 + math.ceil(adjacent.sum(1).mean())]
    sigma, w_k = propagation.fit_sigma(colours, neighbours), np.zeros_like(w_a)
    for i, near in enumerate(neighbours):
        w_k[i, near] = np.exp(-(np.linalg.norm((colours[i] - colours[near]) / sigma, axis=1) ** 2))
    edges = (1 - beta) * w_a + beta * np.maximum(w_k, w_k.T) + 1e-9 * np.eye(len(regions))
    degree = np.diag(edges.sum(1))
    values = (
        np.linalg.inv(2 * degree - edges) @ degree @ [saliency[region].mean() for region in regions]
    )
    expected = np.empty(labels.shape)
    for pixel in np.ndindex(labels.shape):
        cost = (
            np.linalg.norm(lab[pixel] - colours, axis=1) / 5
            + np.linalg.norm(pixel - places, axis=1) / 100
        )
        expected[pixel] = np.average(values, weights=np.exp(-cost) * touch[labels[pixel]])
    np.testing.assert_allclose(graph.refine(saliency, beta), expected, atol=2e-3)


def test_a_plain_image_keeps_a_plain_map():
    graph = propagation.Graph(np.full((60, 80, 3), 9, np.uint8), 40, 15)
    np.testing.assert_allclose(
        graph.refine(np.full((60, 80), 0.7, np.float32), 0.8), 0.7, atol=1e-4
    )


def test_superpixels_are_connected_and_as_even_in_colour_as_scikit_images():
    pixels = np.asarray(photo())
    lab = to_lab(pixels)
    ours, theirs = slic(lab, 500, 15), skimage.segmentation.slic(pixels, 500, 15, start_label=0)
    assert 400 < ours.max() + 1 == skimage.measure.label(ours + 1, connectivity=1).max() < 600
    errors = [
        np.square(lab - region_means(labels, lab)[labels]).mean() for labels in (ours, theirs)
    ]
    assert errors[0] < 1.1 * errors[1]
