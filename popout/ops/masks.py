"""Reading maps and masks, in any of the ways that tools and editors save them."""

import numpy as np
from PIL import Image

from popout.ops.arrays import Grey
from popout.ops.photo import Photo

_MAX_LABELS = 32
"""An RGB image with more colours is a picture or a colour map, and not a set of labels."""
_TINT = 16
"""The spread of a colour's channels up to which it counts as grey."""


def read_grey(data: bytes) -> Grey:
    """Read a saliency map or a true mask. One with transparency is read from its alpha."""
    photo = Photo(data)
    return _levels(photo) if photo.alpha is None or photo.alpha.min() == 255 else photo.alpha


def read_correction(data: bytes) -> Grey:
    """Read a mask that was edited in a paint program.

    What was erased from a black and white mask is background. Any other picture with
    transparency, such as a cut-out or a layer of one colour, is read from its alpha.
    """
    photo = Photo(data)
    levels, alpha = _levels(photo), photo.alpha
    if alpha is None or alpha.min() == 255:
        return levels
    shown = np.asarray(photo.frame().convert("L"))[alpha > 127]
    black, white = np.count_nonzero(shown < 8), np.count_nonzero(shown > 247)
    is_mask = black and white and black + white > shown.size / 2
    return np.minimum(levels, alpha) if is_mask else alpha


def _levels(photo: Photo) -> Grey:
    frame, stored = photo.frame(), photo.open()
    if stored.mode.startswith("I") and 1 < (deep := np.asarray(stored)).max() <= 255:
        return deep.clip(0).astype(np.uint8)  # Eight bits in a file of sixteen.
    grey = np.asarray(frame.convert("L"))
    if frame.mode in ("RGB", "RGBA") and (objects := _labelled(frame, stored.mode)) is not None:
        return objects * np.uint8(255)
    # Labels stored as levels: 0 and 1, or a palette's 0, 1, 2 and so on.
    is_labels = grey.max() == 1 or (stored.mode == "P" and grey.max() < _MAX_LABELS)
    return (grey > 0) * np.uint8(255) if is_labels else grey


def _labelled(frame: Image.Image, mode: str) -> Grey | None:
    """Find the objects of a mask that gives each a colour, as annotation tools export it."""
    rgb = frame.convert("RGB")
    found = rgb.getcolors(256 if mode == "P" else _MAX_LABELS) or []
    colours = np.array([colour for _, colour in found], int).reshape(-1, 3)
    is_grey = np.ptp(colours, axis=1) <= _TINT
    if len(colours) < 2 or is_grey.all() or np.count_nonzero(is_grey) > 2:
        return None
    candidates = colours[is_grey] if len(colours) > 2 and is_grey.any() else colours
    background = candidates[(candidates @ (299, 587, 114)).argmin()]
    return np.asarray((np.asarray(rgb) != background.astype(np.uint8)).any(axis=2))
