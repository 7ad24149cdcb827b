"""Placing a cut-out: trimmed, scaled or on a canvas, and over a backdrop."""

import itertools
from typing import NamedTuple

import cv2
import numpy as np

from popout.ops.arrays import Array, Grey, Pixels
from popout.ops.geometry import SALIENT, Box
from popout.ops.image import resize

type Size = tuple[int, int]

_CUT_OFF = 0.03
"""The share of a subject's side that must lie along the photo's edge, for it to be cut off."""
_SOLID = 63
"""Opacity above this counts for a subject's size and place on a canvas."""
_DUST = 0.005
"""A part under this share of the largest does not count."""
_BLUR_SIDE = 192


class Frame(NamedTuple):
    """What is wanted of a cut-out's frame. With the defaults, it is the photo's."""

    trim: bool = False
    size: int | None = None
    """The longer side to scale to."""
    canvas: Size | None = None
    fill: float = 0.85
    """The share of the canvas's width or height that the subject takes."""


class Placement(NamedTuple):
    part: Box
    """What is kept of the cut-out."""
    place: Box
    """Where that goes in the picture."""
    size: Size
    """Of the picture."""

    @property
    def scale(self) -> float:
        return (self.place.x1 - self.place.x0) / (self.part.x1 - self.part.x0)


def placement(alpha: Grey, frame: Frame) -> Placement:
    """Frame all that is not wholly transparent. Without any such pixel, that is the whole photo."""
    whole = Box(0, 0, *alpha.shape[::-1])
    shown = (_extent(alpha) or whole) if frame.trim or frame.canvas else whole
    if frame.canvas:
        return _on_canvas(alpha, shown, np.array(frame.canvas), frame.fill)
    sides = np.subtract(shown[2:], shown[:2])
    size = _scaled(sides, frame.size / sides.max() if frame.size else 1)
    return Placement(shown, Box(0, 0, *size), size)


def _on_canvas(alpha: Grey, shown: Box, canvas: Array, fill: float) -> Placement:
    """Centre what is solid. Haze or dust far from it would make it small, and push it aside."""
    solid = _solid_extent(alpha) or shown
    sides = np.subtract(solid[2:], solid[:2])
    edges = [[alpha[:, 0], alpha[:, -1]], [alpha[0], alpha[-1]]]
    touching = np.array([[np.count_nonzero(it >= SALIENT) for it in axis] for axis in edges])
    is_cut = touching > _CUT_OFF * sides[::-1, None]
    # A subject that is cut off on opposite sides spans the canvas, as far as the rest of it fits.
    scale = (canvas / sides).min() * (1 if is_cut.all(1).any() else fill)
    shares = np.where(is_cut[:, 1], 1, np.where(is_cut[:, 0], 0, 0.5))
    origin = (canvas - scale * sides) * shares - scale * np.array(solid[:2])
    start = np.maximum(shown[:2], np.ceil(-origin / scale - 1e-6))
    end = np.minimum(shown[2:], np.floor((canvas - origin) / scale + 1e-6))
    first = np.minimum((origin + scale * start).round(), canvas - 1)
    last = np.maximum((origin + scale * end).round(), first + 1)
    part, place = (Box(*np.r_[it].astype(int).tolist()) for it in ((start, end), (first, last)))
    return Placement(part, place, _scaled(canvas, 1))


def _solid_extent(alpha: Grey) -> Box | None:
    contours, _ = cv2.findContours(
        (alpha > _SOLID).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    if not contours:
        return None
    areas = np.array([cv2.contourArea(it) + cv2.arcLength(it, True) / 2 + 1 for it in contours])
    parts = list(itertools.compress(contours, areas >= _DUST * areas.max()))
    x, y, width, height = cv2.boundingRect(np.concatenate(parts))
    return Box(x, y, x + width, y + height)


def _extent(alpha: Grey) -> Box | None:
    x, y, width, height = cv2.boundingRect(alpha)
    return Box(x, y, x + width, y + height) if width else None


def _scaled(sides: Array, scale: float) -> Size:
    width, height = np.maximum(1, (sides * scale).round()).astype(int).tolist()
    return width, height


def rescaled(pixels: Pixels, size: Size) -> Pixels:
    """Resize a picture that is to be looked at: sharply, and without aliasing."""
    if (ratio := pixels.shape[1] / size[0]) >= 2:
        # OpenCV averages whole blocks many times faster than it does fractions of them.
        step = int(ratio)
        if min(pixels.shape[:2]) < 100 * step:
            return resize(pixels, *size)
        pixels = cv2.resize(pixels, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
        ratio /= step
    if pixels.shape[1::-1] == size:
        return pixels
    return cv2.resize(
        pixels, size, interpolation=cv2.INTER_LINEAR if ratio > 1.2 else cv2.INTER_CUBIC
    )


def placed(rgba: Pixels, where: Placement) -> Pixels:
    """Make the picture of a placement, as RGBA."""
    subject, place = rgba[where.part.slices], where.place
    if (size := (place.x1 - place.x0, place.y1 - place.y0)) != subject.shape[1::-1]:
        # Premultiplied, or else the black of transparent pixels would darken the edge.
        scaled = rescaled(cv2.cvtColor(subject, cv2.COLOR_RGBA2mRGBA), size)
        subject = cv2.cvtColor(scaled, cv2.COLOR_mRGBA2RGBA)
    margins = place.y0, where.size[1] - place.y1, place.x0, where.size[0] - place.x1
    return cv2.copyMakeBorder(subject, *margins, cv2.BORDER_CONSTANT, value=(0, 0, 0, 0))


def covering(picture: Pixels, size: Size) -> Pixels:
    """Scale a picture to cover a size, and keep its middle."""
    sides = np.array(picture.shape[1::-1])
    width, height = _scaled(np.array(size), (sides / size).min())
    left, top = (sides - (width, height)) // 2
    return rescaled(picture[top : top + height, left : left + width], size)


def blurred(pixels: Pixels, alpha: Grey, size: Size) -> Pixels:
    """Blur a photo's background to cover a size. The subject is left out, and so has no halo."""
    small = _scaled(np.array(size), _BLUR_SIDE / max(size))
    weights = (covering(alpha, small)[..., None] < 8) + np.float32(1e-5)
    layers = np.dstack([covering(pixels, small) * weights, weights])
    near, far = (cv2.GaussianBlur(layers, (0, 0), sigma) for sigma in (3, 20))
    total = near + 0.02 * far
    colours = (total[..., :3] / total[..., 3:]).round().clip(0, 255).astype(np.uint8)
    return cv2.resize(colours, size, interpolation=cv2.INTER_CUBIC)
