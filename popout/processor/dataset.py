"""The decoding that an export needs. It runs in a sandbox."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from popout.errors import UnreadableImageError
from popout.ops import formats
from popout.ops.arrays import Grey
from popout.ops.coco import annotations
from popout.ops.decoders.pillow import open_as, orientation_of
from popout.ops.encoding import encode
from popout.ops.masks import read_correction
from popout.ops.photo import Photo
from popout.ops.png import encode_png, is_own_png
from popout.processor.limits import within_limits

_KEPT = {"JPEG": "jpg", "PNG": "png", "WebP": "webp"}


def decoder(timeout: float) -> Callable[[tuple[Any, ...]], Any]:
    """Make the function that serves a request: a task's name, a size, a file and any more."""
    cv2.setNumThreads(1)

    def serve(request: tuple[Any, ...]) -> Any:
        task, size, *arguments = request
        with within_limits(size, timeout, needs_pixels=True):
            return _TASKS[task](size, *arguments)

    return serve


def _mask(size: tuple[int, int], data: bytes) -> Grey:
    if (mask := read_correction(data)).shape[::-1] != size:
        raise UnreadableImageError("its mask is of another size")
    return mask


def _objects(size: tuple[int, int], data: bytes, count: int, polygons: bool) -> list[Any]:
    return list(annotations(_mask(size, data), count, polygons))


def _plain_mask(size: tuple[int, int], data: bytes) -> bytes:
    """Give a mask in eight-bit grey, however its editor saved it."""
    return data if is_own_png(data) else encode_png(_mask(size, data))


def _plain_photo(size: tuple[int, int], data: bytes) -> tuple[str, bytes]:
    """Give a suffix and a file that any loader decodes to pixels which line up with the mask."""
    if (kind := formats.by_signature(data)) and kind.name in _KEPT:
        try:
            header = open_as(data, "JPEG", "PNG", "WEBP")
            if header.mode in ("L", "RGB", "RGBA", "P") and orientation_of(header) == 1:
                return _KEPT[kind.name], data
        except (OSError, SyntaxError, ValueError):
            pass  # popout reads some files that Pillow refuses.
    photo = Photo(data)
    pixels, profile = photo.colours()
    if photo.alpha is not None:
        return "png", encode_png(np.dstack([pixels, photo.alpha]), profile)
    return "jpg", encode(pixels, profile, "jpg", 95, {})


_TASKS: dict[str, Callable[..., Any]] = {
    "objects": _objects,
    "mask": _plain_mask,
    "photo": _plain_photo,
}
