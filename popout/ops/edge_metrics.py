"""Measures of a map's outline and of its soft edges. Unlike the others, they take it unscaled."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from popout.ops.arrays import Floats, Grey

_BAND = 0.02
"""Of the image's diagonal."""
_SIGMA, _RADIUS = 1.4, 4


def boundary_iou(saliency: Grey, mask: Grey) -> float:
    """Compute the IoU of the bands just inside both outlines (Cheng et al., CVPR 2021)."""
    side = 2 * max(1, round(_BAND * math.hypot(*mask.shape))) + 1
    square = np.ones((side, side), np.uint8)
    found, true = (
        it > cv2.erode(it, square, borderType=cv2.BORDER_CONSTANT, borderValue=[0])
        for it in ((saliency > 127).view(np.uint8), (mask > 128).view(np.uint8))
    )
    union = np.count_nonzero(found | true)
    return float(np.count_nonzero(found & true) / union) if union else 1.0


def sad(saliency: Grey, mask: Grey) -> float:
    """Sum the absolute differences of alpha, in thousands."""
    return cv2.norm(saliency, mask, cv2.NORM_L1) / 255 / 1000


def mse(saliency: Grey, mask: Grey) -> float:
    """Average the squared differences of alpha."""
    return cv2.norm(saliency, mask, cv2.NORM_L2SQR) / 255**2 / mask.size


def gradient_error(saliency: Grey, mask: Grey) -> float:
    """Sum the squared differences of the gradients' sizes, in thousands (Rhemann et al. 2009)."""
    return float(np.square(_gradient(saliency) - _gradient(mask)).sum() / 1000)


def _gradient(alpha: Grey) -> Floats:
    """Filter with a Gaussian's derivative. The authors' code min-max scales alpha first."""
    steps = np.arange(-_RADIUS, _RADIUS + 1)
    bell = np.exp(-(steps**2) / (2 * _SIGMA**2))
    bell, slope = (kernel / np.linalg.norm(kernel) for kernel in (bell, steps * bell))
    scaled = (alpha - alpha.min()) / max(int(np.ptp(alpha)), 1)
    across, down = (
        cv2.sepFilter2D(scaled, -1, *kernels, borderType=cv2.BORDER_REPLICATE)
        for kernels in ((slope, bell), (bell, slope))
    )
    return np.asarray(cv2.magnitude(across, down), np.float64)


EDGE_MEASURES: dict[str, Callable[[Grey, Grey], float]] = {
    measure.__name__: measure for measure in (boundary_iou, sad, mse, gradient_error)
}
