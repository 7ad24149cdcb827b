"""The time and the memory that one image gets in a sandbox."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import cv2

from popout.errors import UnreadableImageError
from popout.executors.memory import reserved
from popout.executors.sandbox import set_deadline
from popout.ops.photo import Photo

_MASK_BYTES, _PICTURE_BYTES = 2, 14
"""For each pixel: of a mask, and of all that a cut-out holds at once."""


@contextmanager
def within_limits(
    photo: Photo | tuple[int, int], timeout: float, needs_pixels: bool
) -> Iterator[None]:
    """Wait for the memory that a photo needs, or a mask of this size, and then start its clock."""
    if isinstance(photo, Photo):
        decoder = photo.decoder
        pixels, held, decoding = math.prod(decoder.size), decoder.file_size, decoder.bytes_per_pixel
    else:
        pixels, held, decoding = math.prod(photo), 0, 4
    each = max(decoding + _MASK_BYTES, _PICTURE_BYTES * needs_pixels)
    set_deadline(0)
    try:
        with reserved(pixels * each + 2 * held):  # The parent holds the file too.
            set_deadline(timeout * (1 + pixels / 20e6))
            yield
    except (MemoryError, cv2.error) as error:
        if isinstance(error, cv2.error) and error.code != cv2.Error.StsNoMem:
            raise
        raise UnreadableImageError("crashed: it needs more memory than there is") from error
