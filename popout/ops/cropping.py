"""Crop windows that keep faces, and otherwise the most of the subject.

A window is the largest of its shape, so it slides along one axis. Each place gets a score.
"""

from fractions import Fraction
from typing import NamedTuple

import cv2
import numpy as np

from popout.ops.arrays import Array, Floats, Grey
from popout.ops.geometry import SALIENT, Box, Layout
from popout.ops.image import resize

_FACE_GRID = 128
_ROOM = 0.05
"""Saliency this near the window's edge, as a share of its length, counts for less."""
_FACE_MARGINS = (0.25, 0.25), (0.5, 0.2)
"""Before and after a face on each axis, as shares of its side: for hair, ears and the chin."""
_EYES, _EYE_LINE = 0.4, 0.45
"""The eyes' depth in a face, and the most that it should be in a window."""
_HEAD_SHAPE = 0.6
"""At this depth under its crown, as a share of its width, a head is widest."""
_NECK = 1.3
"""Down to its chin, a head and its hair grow at most this much wider."""
_CHIN, _BROW = 1.2, 0.2
"""Depths under the crown, in widths of the head."""
_HEADROOM = 0.02
"""Space left above a subject that is too tall for its window, as a share of the window."""


class Crop(NamedTuple):
    window: Box
    kept: float | None
    """The share of the subject that is inside, if there is a subject."""
    cuts_face: bool | None
    """Whether it lacks any of the main face, or has a part of another. None without a face map."""


def find_faces(face_map: Grey, mask: Grey) -> list[Box]:
    """Box a map's faces in the pixels of a mask. The main one, large and salient, comes first."""
    if face_map.max() < SALIENT:
        return []
    fine = resize(face_map, _FACE_GRID, _FACE_GRID)
    _, _, stats, _ = cv2.connectedComponentsWithStats((fine >= SALIENT).view(np.uint8))
    corners = np.c_[stats[1:, :2], stats[1:, :2] + stats[1:, 2:4]]
    corners = corners * np.tile(mask.shape[::-1], 2) / _FACE_GRID
    whole = np.c_[np.floor(corners[:, :2]), np.ceil(corners[:, 2:])].astype(int)
    boxes = [Box(*box) for box in whole.tolist()]
    return sorted(boxes, key=lambda it: -_area(it) * (85 + cv2.mean(mask[it.slices])[0]))


def find_crop(layout: Layout, faces: list[Box] | None, aspect: Fraction) -> Crop:
    """Place the largest window of a shape. `faces` is None if nothing is known of them."""
    size = layout.width, layout.height
    axis = int(aspect * layout.height > layout.width)
    side = max(1, round(layout.width / aspect if axis else layout.height * aspect))
    slide = _Slide(axis, size[axis], side)
    profile = layout.weights.sum(axis=axis, dtype=float)
    start = slide.best(_scores(slide, profile, layout, faces), layout.objects)
    window = Box(0, start, size[0], start + side) if axis else Box(start, 0, start + side, size[1])

    salient = (layout.weights >= SALIENT).sum(axis=axis, dtype=float)
    kept = float(slide.shares(salient)[start]) if layout.objects else None
    if faces is None:
        return Crop(window, kept, None)
    shown = [slide.shown(face)[start] for face in faces]
    return Crop(window, kept, any(it < 1 and (it > 0 or not n) for n, it in enumerate(shown)))


class _Slide(NamedTuple):
    """The places of a window of `side` pixels, along an axis of `length`. 0 is across."""

    axis: int
    length: int
    side: int

    @property
    def starts(self) -> Array:
        return np.arange(self.length - self.side + 1)

    def span(self, box: Box) -> tuple[int, int]:
        return box[self.axis], box[self.axis + 2]

    def shares(self, profile: Floats, inset: float = 0) -> Floats:
        """Compute the share of a profile in each window, less a margin but at the photo's edge."""
        below = np.r_[0, profile.cumsum()] / max(profile.sum(), 1e-9)
        first, last = self.starts, self.starts + self.side
        ends = first + np.minimum(inset, first), last - np.minimum(inset, self.length - last)
        before, through = np.interp(ends, np.linspace(0, self.length, len(below)), below)
        return np.asarray(through - before)

    def shown(self, box: Box, before: float = 0, after: float = 0) -> Floats:
        """Compute the share of a box in each window, with margins that are shares of its side."""
        first, last = self.span(box)
        low = max(0, first - before * (last - first))
        high = min(self.length, last + after * (last - first))
        inside = np.minimum(high, self.starts + self.side) - np.maximum(low, self.starts)
        return np.asarray(inside.clip(0) / (high - low))

    def best(self, scores: Floats, objects: list[Box]) -> int:
        """Choose among the best places the one that centres the objects which they hold."""
        equals = np.flatnonzero(scores >= scores.max() - 1e-3)
        held = [self.span(it) for it in objects if self.shown(it)[scores.argmax()] > 0.5]
        spans = held or [self.span(it) for it in objects] or [(0, self.length)]
        centre = (np.min(spans) + np.max(spans)) / 2
        return int(equals[np.abs(equals + self.side / 2 - centre).argmin()])


def _scores(slide: _Slide, profile: Floats, layout: Layout, faces: list[Box] | None) -> Floats:
    """Score each place, in shares of the subject."""
    if not (layout.objects or faces):
        return np.zeros(len(slide.starts))
    insets = np.linspace(0, _ROOM * slide.side, 4)
    scores: Floats = np.mean([slide.shares(profile, inset) for inset in insets], axis=0)
    for box, area in zip(layout.objects, layout.areas, strict=True):
        if np.ptp(slide.span(box)) <= slide.side:  # One whole is better than two halves.
            scores -= 0.4 * area / layout.area * _halving(slide.shown(box))
    if not faces:
        return scores + _top_scores(slide, layout, int(scores.argmax())) if slide.axis else scores
    main, *others = faces
    for face in others:
        shown = slide.shown(face, 0.1, 0.1)
        scores += 0.3 * min(1, _area(face) / _area(main)) * (shown - 2 * _halving(shown))
    return np.asarray(scores + _face_scores(slide, main))


def _halving(shown: Floats) -> Floats:
    """Give 0 for what is wholly in or out, and 1 for what is cut in the middle."""
    return np.asarray(2 * np.sqrt((shown * (1 - shown)).clip(0)))


def _face_scores(slide: _Slide, face: Box) -> Floats:
    """Want the face whole above all, then the head round it, and then the eyes high."""
    first, last = slide.span(face)
    scores = 20 * slide.shown(face) + 4 * slide.shown(face, *_FACE_MARGINS[slide.axis])
    eyes = first + (_EYES if slide.axis else 0.5) * (last - first)
    place = (eyes - slide.starts) / slide.side
    if (last - first) * (1 + sum(_FACE_MARGINS[slide.axis])) > slide.side:
        return np.asarray(scores - 4 * np.abs(place - (_EYES if slide.axis else 0.5)))
    return np.asarray(scores - 0.3 * slide.axis * (place - _EYE_LINE).clip(0))


def _top_scores(slide: _Slide, layout: Layout, start: int) -> Floats:
    """Without a face, want the subject's top. A head too tall for the window gives up its hair.

    The subject is the objects that fill most of the window at `start`.
    """
    filled = [slide.shown(box)[start] * _area(box) for box in layout.objects]
    subject = (
        it for it, part in zip(layout.objects, filled, strict=True) if part >= max(filled) / 2
    )
    box = min(subject, key=lambda it: it.y0)
    is_tall = box.y1 - box.y0 > slide.side
    head = _head_width(layout, box) if is_tall else 0
    spare = min(_CHIN * head - slide.side, _BROW * head)
    lowest = box.y0 + max(spare, -_HEADROOM * slide.side)
    return np.asarray(-20 * (slide.starts - lowest).clip(0) / slide.side)


def _head_width(layout: Layout, box: Box) -> float:
    """Measure the top of an object, if that is round and the rest widens only below it. Else 0."""
    scale = np.divide(layout.weights.shape[::-1], (layout.width, layout.height))
    left, top, right, bottom = (np.array(box) * np.tile(scale, 2)).astype(int)
    part = layout.weights[top : bottom + 1, left : right + 1] >= SALIENT
    widths, depths = part.sum(1) / scale[0], (np.arange(len(part)) + 1) / scale[1]
    is_deep = (depths >= _HEAD_SHAPE * widths) & (depths >= 0.05 * (box.y1 - box.y0)) & (widths > 0)
    width, columns = widths[row := is_deep.argmax()], np.flatnonzero(part[row])
    if not is_deep.any() or np.ptp(columns) > 1.2 * len(columns) or depths[-1] < _CHIN * width:
        return 0
    return float(width) if widths[depths <= width].max(initial=0) <= _NECK * width else 0


def _area(box: Box) -> int:
    return (box.x1 - box.x0) * (box.y1 - box.y0)
