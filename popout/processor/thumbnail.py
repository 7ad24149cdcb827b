"""Small pictures of photos and masks, for a page. They are made in a sandbox."""

import io
from collections.abc import Callable

from PIL import Image

from popout.ops.image import shrink_to
from popout.ops.masks import read_correction
from popout.ops.photo import Photo
from popout.processor.limits import within_limits


def thumbnailer(side: int, timeout: float) -> Callable[[tuple[bytes, bool]], bytes]:
    """Make the function from a file's bytes, and whether it is a mask, to a WebP file."""

    def thumbnail(request: tuple[bytes, bool]) -> bytes:
        data, is_mask = request
        with within_limits(photo := Photo(data), timeout, needs_pixels=False):
            pixels = read_correction(data) if is_mask else photo.preview(side)
        file = io.BytesIO()
        Image.fromarray(shrink_to(pixels, side)).save(file, "WEBP", quality=75, method=1)
        return file.getvalue()

    return thumbnail
