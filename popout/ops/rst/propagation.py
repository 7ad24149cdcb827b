"""Saliency propagation on a K-NN enhanced graph of superpixels (section 3.3)."""

import math

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.sparse.linalg import spsolve

from popout.ops.arrays import Array, Floats, Pixels
from popout.ops.image import to_lab
from popout.ops.regions import region_means, touching
from popout.ops.rst.superpixels import slic, upsample

_DESCENT_STEPS = 12
_TINY = 1e-9


class Graph:
    """An image's superpixels, and the two ways in which they are neighbours."""

    def __init__(self, pixels: Pixels, superpixels: int, compactness: float) -> None:
        self._lab = to_lab(pixels)
        self.labels = slic(self._lab, superpixels, compactness)
        colours = region_means(self.labels, self._lab)
        places = region_means(self.labels, np.indices(self.labels.shape).transpose(1, 2, 0))
        self._means = np.column_stack([colours, places]).astype(np.float32)
        pairs = touching(self.labels)[0]
        distances = squared_distances(colours)
        self._adjacent = adjacent_similarities(distances, pairs)
        self._nearby = (self._adjacent + eye_array(len(colours))).tocsr()
        neighbours = nearest_neighbours(distances, math.ceil(2 * len(pairs) / len(colours)))
        self._similar = neighbour_similarities(colours, neighbours, fit_sigma(colours, neighbours))

    def refine(self, saliency: Array, beta: float) -> Array:
        """Smooth a map along the graph, into one of the image's size from 0 to 1."""
        edges = (1 - beta) * self._adjacent + beta * self._similar  # Eq. 6
        values = propagate(region_means(self.labels, saliency), edges)
        return upsample(
            values, self.labels, self._lab, self._means, self._nearby.indptr, self._nearby.indices
        )


def squared_distances(colours: Floats) -> Floats:
    return np.asarray(sum((channel[:, None] - channel) ** 2 for channel in colours.T))


def adjacent_similarities(distances: Floats, pairs: Array) -> csr_array:
    """Compute W_a, with sigma_1 a third of the largest difference in colour."""
    first, second = np.concatenate([pairs, pairs[:, ::-1]]).T
    weights = np.exp(-distances[first, second] / (distances.max() / 3**2 + _TINY))
    return csr_array((weights, (first, second)), distances.shape)


def nearest_neighbours(distances: Floats, count: int) -> Array:
    """Find for each superpixel the `count` others that are nearest in colour."""
    others = distances + np.diag(np.full(len(distances), np.inf))
    return np.argpartition(others, count - 1, axis=1)[:, :count]


def reconstruction_error(colours: Floats, neighbours: Array, sigma: Floats) -> tuple[float, Floats]:
    """Compute Eq. 8, and its gradient with respect to the logarithm of sigma_2."""
    offsets = colours[neighbours] - colours[:, None]
    scaled = (offsets / sigma) ** 2
    exponents = np.einsum("ikc->ik", scaled)
    shares = np.exp(exponents.min(axis=1, keepdims=True) - exponents)
    shares /= shares.sum(axis=1, keepdims=True)
    misses = np.einsum("ik,ikc->ic", shares, offsets)
    pulls = shares * np.einsum("ikc,ic->ik", offsets - misses[:, None], misses)
    return float((misses**2).sum()), 4 * np.einsum("ik,ikc->c", pulls, scaled)


def fit_sigma(colours: Floats, neighbours: Array) -> Floats:
    """Fit each channel's sigma_2, by gradient descent on Eq. 8 from the neighbours' spacing."""
    spacing = np.median(np.linalg.norm(colours[neighbours] - colours[:, None], axis=2))
    sigma, step = np.full(colours.shape[1], max(spacing, 0.1)), 0.5
    error, gradient = reconstruction_error(colours, neighbours, sigma)
    for _ in range(_DESCENT_STEPS):
        tried = sigma * np.exp(-step * gradient / (np.linalg.norm(gradient) + _TINY))
        outcome = reconstruction_error(colours, neighbours, tried)
        if outcome[0] < error:
            sigma, (error, gradient) = tried, outcome
        else:
            step /= 2
    return sigma


def neighbour_similarities(colours: Floats, neighbours: Array, sigma: Floats) -> csr_array:
    """Compute W_k of Eq. 7, made symmetric: an edge counts if either end chose it."""
    weights = np.exp(-(((colours[neighbours] - colours[:, None]) / sigma) ** 2).sum(axis=2))
    choosers = np.arange(len(colours)).repeat(neighbours.shape[1])
    chosen = csr_array((weights.ravel(), (choosers, neighbours.ravel())), (len(colours),) * 2)
    return chosen.maximum(chosen.T)


def propagate(seeds: Floats, edges: csr_array) -> Floats:
    """Smooth the seeds along the graph (Eq. 10).

    A faint edge to itself lets a superpixel that has no other keep its seed.
    """
    edges = edges + _TINY * eye_array(len(seeds))
    degree = edges.sum(axis=1)
    return np.asarray(spsolve(2 * diags_array(degree) - edges, degree * seeds, "MMD_AT_PLUS_A"))
