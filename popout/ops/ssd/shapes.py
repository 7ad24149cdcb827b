"""From boxes to what the network reads and learns, and from its shapes back to a map."""

from collections.abc import Sequence

import cv2
import numpy as np

from popout.ops.arrays import Array, Grey, Pixels
from popout.ops.jit import compiled

MEAN_COLOUR = (124, 116, 104)
"""ImageNet's, which a backbone reads as zero."""


def whole_image(shape: tuple[int, ...]) -> Array:
    return np.array([[0, 0, shape[1], shape[0]]], np.int16)


def relative(boxes: Array, shape: tuple[int, ...]) -> Array:
    """Express boxes as fractions of an image of this shape."""
    return np.asarray(boxes / np.tile(shape[1::-1], 2), np.float32)


def encode(mask: Grey, boxes: Array, side: int) -> Array:
    """Label each box's (side, side) cells (section 3.1): 255 where at least half is salient."""
    return _encode(cv2.integral((mask > 127).view(np.uint8)), boxes, side)


@compiled
def _encode(sums: Array, boxes: Array, side: int) -> Array:
    labels, corners = np.empty((len(boxes), side, side), np.uint8), np.empty((side + 1, side + 1))
    for index in range(len(boxes)):
        x0, y0, x1, y1 = boxes[index]
        # Between pixels an integral image is bilinear, so these areas are exact.
        for row in range(side + 1):
            y = y0 + (y1 - y0) * row / side
            top = min(int(y), y1 - 1)
            for column in range(side + 1):
                x = x0 + (x1 - x0) * column / side
                left = min(int(x), x1 - 1)
                upper = sums[top, left] + (x - left) * (sums[top, left + 1] - sums[top, left])
                lower = sums[top + 1, left] + (x - left) * (
                    sums[top + 1, left + 1] - sums[top + 1, left]
                )
                corners[row, column] = upper + (y - top) * (lower - upper)
        salient = corners[1:, 1:] - corners[1:, :-1] - corners[:-1, 1:] + corners[:-1, :-1]
        labels[index] = 255 * (salient >= (x1 - x0) * (y1 - y0) / side**2 / 2 - 1e-6)
    return labels


def crops(pixels: Pixels, boxes: Array, magnifications: Sequence[float], size: int) -> Array:
    """Cut `relative` boxes to (box, branch, size, size, 3). Past the image lies the mean colour."""
    corners = boxes.reshape(-1, 2, 2).astype(np.float64) * pixels.shape[1::-1]
    result = np.empty((len(boxes), len(magnifications), size, size, 3), np.uint8)
    for (start, end), branches in zip(corners, result, strict=True):
        for magnification, crop in zip(magnifications, branches, strict=True):
            step = magnification * (end - start) / size
            first = (start + end - 1 - (size - 1) * step) / 2
            crop[:] = cv2.warpAffine(
                pixels,
                np.column_stack([np.diag(step), first]),
                (size, size),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderValue=MEAN_COLOUR,
            )
    return result


@compiled
def _between(place: int, length: int, side: int) -> tuple[int, int, np.float32]:
    """Find the two cells either side of a pixel's centre, and how near it is to the second."""
    position = min(max((place + 0.5) * side / length - 0.5, 0), side - 1)
    return int(position), min(int(position) + 1, side - 1), np.float32(position - int(position))


@compiled
def average(shapes: Array, boxes: Array, height: int, width: int) -> Array:
    """Average at each pixel the shapes stretched over it (Eq. 3).

    It is zero where there is none.
    """
    side = shapes.shape[1]
    sums = np.zeros((height, width), np.float32)
    counts = np.zeros((height + 1, width + 1), np.float32)
    rows = np.empty((side, width), np.float32)
    for index in range(len(boxes)):
        x0, y0, x1, y1 = boxes[index]
        for x in range(x1 - x0):
            first, second, share = _between(x, x1 - x0, side)
            for row in range(side):
                rows[row, x] = shapes[index, row, first] + share * (
                    shapes[index, row, second] - shapes[index, row, first]
                )
        for y in range(y1 - y0):
            first, second, share = _between(y, y1 - y0, side)
            for x in range(x1 - x0):
                sums[y0 + y, np.uint64(x0 + x)] += rows[first, x] + share * (
                    rows[second, x] - rows[first, x]
                )
        for y, x, sign in ((y0, x0, 1), (y0, x1, -1), (y1, x0, -1), (y1, x1, 1)):
            counts[y, x] += sign
    for y in range(height):
        counts[y + 1] += counts[y]
        sums[y] /= np.maximum(counts[y, :width].cumsum(), np.float32(1))
    return sums
