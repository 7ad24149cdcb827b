"""Where windows lie: inside the proposals when predicting, and by their kind when training."""

import cv2
import numpy as np

from popout.ops.arrays import Array, Grey
from popout.ops.image import resize
from popout.ops.rst.patterns import PIXELS, REACH, SIDE, mirrored

WORKING_SIDE = 300
"""The shorter side of an image at scale 1."""
KINDS = ("positive", "weak", "negative")


def scaled(pixels: Array, scale: float) -> Array:
    return resize(pixels, round(pixels.shape[1] * scale), round(pixels.shape[0] * scale))


def binary(saliency: Grey, scale: float) -> Array:
    return scaled(saliency, scale) > 127


def proposal_boxes(proposal: Array) -> Array:
    """Box each connected component as (x0, y0, x1, y1), grown by a pattern's side (section 3.2)."""
    boxes = cv2.connectedComponentsWithStats(proposal.view(np.uint8))[2][1:, :4]
    return np.hstack([boxes[:, :2] - SIDE, boxes[:, :2] + boxes[:, 2:] + SIDE])


def windows_in(boxes: Array, shape: tuple[int, ...], stride: int) -> Array:
    """List the (y, x) centres of the grid's windows that lie in a box. Boxes may overlap."""
    inside = np.zeros(shape, bool)
    for left, top, right, bottom in (boxes + np.array([REACH, REACH, -REACH, -REACH])).clip(0):
        inside[top:bottom, left:right] = True
    return np.argwhere(inside[::stride, ::stride]) * stride


def patch_kinds(truth: Array) -> Array:
    """Classify the window round each pixel, by its place in KINDS (section 4.1)."""
    sums = cv2.boxFilter(mirrored(truth).view(np.uint8), cv2.CV_16U, (SIDE, SIDE), normalize=False)
    salient = sums[REACH:-REACH, REACH:-REACH]
    return np.asarray((2 * salient < PIXELS).view(np.uint8) + (salient == 0))


def share_out(quota: int, available: Array) -> Array:
    """Divide a quota into whole shares in proportion to what is available, as far as it goes."""
    total = int(available.sum())
    # Python's integers, because the products outgrow 64 bits on a large set.
    reached = available.cumsum().astype(object) * min(quota, total) // max(total, 1)
    return np.reshape(np.diff(np.array(reached, np.int64), prepend=0), available.shape)
