"""The weights with which the levels of the hierarchy are summed (Eq. 6)."""

import numpy as np
from scipy.optimize import minimize

from popout.ops.arrays import Array, Floats, Grey
from popout.ops.regions import region_means
from popout.ops.ssd.hierarchy import Hierarchy


def normal_equations(hierarchy: Hierarchy, saliency: Array, mask: Grey) -> Floats:
    """Compute all that Eq. 6 needs of one image, to be summed over images.

    The levels' Gram matrix, and in a last column their products with the true mask.
    """
    maps, truth = hierarchy.level_maps(saliency), region_means(hierarchy.basins, mask > 127)
    return np.asarray((maps * hierarchy.sizes) @ np.vstack([maps, truth]).T)


def fit_weights(equations: Floats) -> Floats:
    """Solve the least squares, with weights that are not negative and sum to 1."""
    # Neighbouring levels are nearly equal. Scaled up, their differences are not lost as noise.
    scaled = equations * (1e3 / max(equations.max(), 1e-12))
    gram, products = scaled[:, :-1], scaled[:, -1]
    weights = minimize(
        lambda w: (w @ gram @ w - 2 * w @ products, 2 * (gram @ w - products)),
        np.full(len(gram), 1 / len(gram)),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * len(gram),
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        options={"ftol": 1e-10, "maxiter": 1000},
    ).x.clip(0)
    return np.asarray(weights / weights.sum())
