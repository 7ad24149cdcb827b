"""Reading maps and masks, in any of the ways that tools and editors save them."""

import numpy as np
from PIL import Image

from popout.ops.arrays import Grey
from popout.ops.decoders.base import named_failures
from popout.ops.decoders.registry import open_image

_MAX_LABELS = 32
"""An RGB image with more colours is a picture or a colour map, and not a set of labels."""
_TINT = 16
"""The spread of a colour's channels up to which it counts as grey."""


def read_grey(data: bytes) -> Grey:
    """Read a saliency map or a true mask. One with transparency is read from its alpha."""
    frame, is_indexed = decode_levels(data)
    alpha = _alpha(frame)
    return _levels(frame, is_indexed) if alpha is None else alpha


def read_correction(data: bytes) -> Grey:
    """Read a mask that was edited in a paint program.

    What was erased from a black and white mask is background. Any other picture with
    transparency, such as a cut-out or a layer of one colour, is read from its alpha.
    """
    frame, is_indexed = decode_levels(data)
    levels, alpha = _levels(frame, is_indexed), _alpha(frame)
    if alpha is None:
        return levels
    shown = np.asarray(frame.convert("L"))[alpha > 127]
    black, white = np.count_nonzero(shown < 8), np.count_nonzero(shown > 247)
    is_mask = black and white and black + white > shown.size / 2
    return np.minimum(levels, alpha) if is_mask else alpha


def decode_levels(data: bytes) -> tuple[Image.Image, bool]:
    """Decode a file without managing its colours, and tell whether it has a palette."""
    decoder = open_image(data)
    with named_failures():
        raster = decoder.decode()
        return raster.levels(), raster.is_indexed


def _alpha(frame: Image.Image) -> Grey | None:
    """Return the opacity, unless all is opaque."""
    alpha = np.asarray(frame.getchannel("A")) if frame.has_transparency_data else None
    return None if alpha is None or alpha.min() == 255 else alpha


def _levels(frame: Image.Image, is_indexed: bool) -> Grey:
    grey = np.asarray(frame.convert("L"))
    if frame.mode in ("RGB", "RGBA") and (objects := _labelled(frame, is_indexed)) is not None:
        return objects * np.uint8(255)
    # Labels stored as levels: 0 and 1, or a palette's 0, 1, 2 and so on.
    is_labels = grey.max() == 1 or (is_indexed and grey.max() < _MAX_LABELS)
    return (grey > 0) * np.uint8(255) if is_labels else grey


def _labelled(frame: Image.Image, is_indexed: bool) -> Grey | None:
    """Find the objects of a mask that gives each a colour, as annotation tools export it."""
    rgb = frame.convert("RGB")
    found = rgb.getcolors(256 if is_indexed else _MAX_LABELS) or []
    colours = np.array([colour for _, colour in found], int).reshape(-1, 3)
    is_grey = np.ptp(colours, axis=1) <= _TINT
    if len(colours) < 2 or is_grey.all() or np.count_nonzero(is_grey) > 2:
        return None
    candidates = colours[is_grey] if len(colours) > 2 and is_grey.any() else colours
    background = candidates[(candidates @ (299, 587, 114)).argmin()]
    return np.asarray((np.asarray(rgb) != background.astype(np.uint8)).any(axis=2))
