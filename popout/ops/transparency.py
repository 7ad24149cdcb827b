"""Telling a picture that is already cut out from a photo in a transparent frame."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from popout.ops.arrays import Grey, Pixels
from popout.ops.image import shrink_to

_SIDE = 512
_FILLS_CANVAS = 0.9
"""A picture that is opaque over this share is a photo with a ragged edge or a hole."""
_MAX_RADIUS = 0.4
"""Of a photo's corners, as a share of its shorter side. A disc is a plate, a ball or a badge."""
_MISFIT = 0.015
"""The share of a photo's area that may differ from a rectangle with round corners."""
_FLAT = 8
"""The spread of levels up to which a shape is of one colour."""


def own_mask(alpha: Grey, preview: Callable[[int], Pixels]) -> Grey | None:
    """Give the mask of a picture that is already cut out, or None for one that needs a model."""
    lowest, peak = int(alpha.min()), int(alpha.max())
    if lowest > peak // 2:
        return None
    mask = alpha if peak in (0, 255) else cv2.convertScaleAbs(alpha, alpha=255 / peak)
    shape = (shrink_to(mask, _SIDE) >= 128).view(np.uint8)
    if shape.mean() < _FILLS_CANVAS and not _is_rounded_rectangle(shape):
        return mask
    # A rectangle of one colour holds no photo.
    colours = cv2.resize(preview(_SIDE // 2), shape.shape[::-1])
    inside = colours[cv2.erode(shape, None, iterations=4) > 0]  # type: ignore[call-overload]
    return mask if not inside.size or np.ptp(inside, axis=0).max() <= _FLAT else None


def _is_rounded_rectangle(shape: Grey) -> bool:
    """Compare a shape with the rectangle round it, at any angle, less corners of the same area."""
    if (points := cv2.findNonZero(shape)) is None:
        return False
    centre, (width, height), degrees = cv2.minAreaRect(points)
    area = len(points)
    # A slanted edge runs through its outermost pixels, and an upright one half a pixel past them.
    width, height = (side + (degrees % 90 == 0) for side in (width, height))
    radius = math.sqrt(max(width * height - area, 0) / (4 - math.pi))
    if radius > _MAX_RADIUS * min(width, height):
        return False
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    along = np.abs((points.reshape(-1, 2) - centre) @ [[cos, -sin], [sin, cos]])
    past = np.maximum(along - (width / 2 - radius, height / 2 - radius), 0)
    # The areas are equal, so as much is missing inside as sticks out.
    return bool(2 * np.count_nonzero(np.hypot(*past.T) > radius + 0.5) <= _MISFIT * area)
