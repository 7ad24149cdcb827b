"""Where to look a second time at a small subject, and how to use what is seen there."""

import itertools
import math

import cv2
import numpy as np

from popout.ops.arrays import Grey
from popout.ops.geometry import SALIENT, Box, Layout
from popout.ops.image import resize

_MARGIN = 1.7
"""A window's sides over its subject's. Parts that the first look lost are mostly inside that."""
_MAX_ASPECT = 1.5
_MAX_ZOOM = 6
"""Over the photo's shorter side. A closer view would lack the scene that makes a thing salient."""
_MAX_WINDOWS = 4
_LEAST_KEPT = 0.3
_SECOND_SHARE = 0.75


def is_panorama(size: tuple[int, int]) -> bool:
    return max(size) >= 2 * min(size)


def windows_round(saliency: Grey, size: tuple[int, int]) -> list[Box]:
    """Frame a map's objects in a photo of this size. Only a panorama gets several windows."""
    scale = np.tile(np.divide(size, saliency.shape[::-1]), 2)
    boxes = [Box(*(scale * box).round().astype(int).tolist()) for box in Layout(saliency).objects]
    if len(boxes) > _MAX_WINDOWS or (boxes and not is_panorama(size)):
        boxes = [_union(boxes)]
    while True:
        windows = [_framed(box, size) for box in boxes]
        pairs = itertools.combinations(range(len(boxes)), 2)
        if not (pair := next((it for it in pairs if _meet(*(windows[n] for n in it))), None)):
            return windows
        first, second = pair
        boxes[first] = _union([boxes[first], boxes[second]])
        del boxes[second]


def share_of_frame(windows: list[Box], size: tuple[int, int]) -> float:
    """Measure the largest window, as a share of the photo."""
    return max(((it.x1 - it.x0) * (it.y1 - it.y0) for it in windows), default=0) / math.prod(size)


def blend(mask: Grey, window: Box, closer: Grey) -> bool:
    """Mix a window's map into a mask, in place, unless it has lost the subject. Tell which."""
    part = mask[window.slices]
    before = resize(part, *closer.shape[::-1]) >= SALIENT
    if np.count_nonzero(before & (closer >= SALIENT)) < _LEAST_KEPT * np.count_nonzero(before):
        return False
    closer = resize(closer, *part.shape[::-1])
    part[:] = cv2.addWeighted(closer, _SECOND_SHARE, part, 1 - _SECOND_SHARE, 0)
    return True


def _framed(box: Box, size: tuple[int, int]) -> Box:
    sides = _MARGIN * np.array([box.x1 - box.x0, box.y1 - box.y0])
    sides = np.maximum(sides, max(sides.max() / _MAX_ASPECT, min(size) / _MAX_ZOOM))
    sides = np.minimum(np.ceil(sides), size).astype(int)
    start = ((np.add(box[:2], box[2:]) - sides) // 2).clip(0, size - sides)
    return Box(*start.tolist(), *(start + sides).tolist())


def _union(boxes: list[Box]) -> Box:
    x0, y0, x1, y1 = zip(*boxes, strict=True)
    return Box(min(x0), min(y0), max(x1), max(y1))


def _meet(one: Box, other: Box) -> bool:
    return one.x0 < other.x1 and other.x0 < one.x1 and one.y0 < other.y1 and other.y0 < one.y1
