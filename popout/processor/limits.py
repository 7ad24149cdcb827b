"""The time and the memory that one image gets in a sandbox."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import cv2

from popout.errors import UnreadableImageError
from popout.executors.memory import reserved
from popout.executors.sandbox import set_deadline
from popout.ops.photo import Photo

_MASK_BYTES, _PICTURE_BYTES = 2, 11
"""For each pixel: of a mask, and of all that a cut-out holds at once."""
_CANVAS_BYTES = 16
_ALPHA_BYTES = 4
"""More for a format that may have transparency."""


def memory_needed(photo: Photo | tuple[int, int], needs_pixels: bool) -> float:
    """Estimate the bytes that the work on a photo takes, or on a mask of this size."""
    if isinstance(photo, Photo):
        held, decoding = photo.decoder.file_size, photo.decoder.bytes_per_pixel
        alpha = 0 if photo.decoder.is_opaque else _ALPHA_BYTES
    else:
        held, decoding, alpha = 0, 4, 0
    each = max(decoding + _MASK_BYTES, _PICTURE_BYTES * needs_pixels) + alpha
    return _pixels(photo) * each + 2 * held  # The parent holds the file too.


def _pixels(photo: Photo | tuple[int, int]) -> int:
    return math.prod(photo.decoder.size if isinstance(photo, Photo) else photo)


@contextmanager
def within_limits(
    photo: Photo | tuple[int, int], timeout: float, needs_pixels: bool, canvas: int = 0
) -> Iterator[None]:
    """Wait for the memory that a photo needs, and then start its clock.

    `canvas` counts the pixels of the largest picture whose size does not follow the photo's.
    """
    needed = memory_needed(photo, needs_pixels) + _CANVAS_BYTES * canvas
    set_deadline(0)
    try:
        with reserved(needed):
            set_deadline(timeout * (1 + (_pixels(photo) + canvas) / 20e6))
            yield
    except (MemoryError, cv2.error) as error:
        if isinstance(error, cv2.error) and error.code != cv2.Error.StsNoMem:
            raise
        raise UnreadableImageError("crashed: it needs more memory than there is") from error
