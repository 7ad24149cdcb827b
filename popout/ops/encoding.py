"""Pictures as PNG, JPEG, WebP or AVIF files that popout can tell from anyone else's."""

import hashlib
import io
import re
from typing import Any

from PIL import Image

from popout.errors import UnreadableImageError
from popout.ops.arrays import Pixels
from popout.ops.credits import Credits, as_exif, as_xmp
from popout.ops.image import encode_jpeg, is_own_jpeg
from popout.ops.png import encode_png, is_own_png

LONGEST = {"png": 2**31 - 1, "jpg": 65500, "webp": 16383, "avif": 16384}
"""The longest side of each format, by its suffix."""
_OPTIONS: dict[str, dict[str, Any]] = {
    "jpg": {"format": "JPEG", "quality": 92, "subsampling": 0},
    "webp": {"format": "WEBP", "quality": 85, "method": 2},
    "avif": {"format": "AVIF", "quality": 70, "speed": 8},
}
_UNSEALED = b"popout:" + b"0" * 32
_SEAL = re.compile(rb"(?<=<xmpMM:InstanceID>)popout:[0-9a-f]{32}")


def encode(
    pixels: Pixels, profile: bytes | None, kind: str, quality: int | None, credits: Credits
) -> bytes:
    """Encode RGB or RGBA. `kind` is a suffix without its dot."""
    if max(pixels.shape[:2]) > LONGEST[kind]:
        raise UnreadableImageError(f"too large: {kind} holds sides of {LONGEST[kind]:,} px at most")
    if kind == "png":
        return encode_png(pixels, profile, as_xmp(credits) if credits else None)
    image = Image.fromarray(pixels)
    image.info["icc_profile"] = profile
    if kind == "jpg" and quality is None and not credits:
        return encode_jpeg(image)
    # Nothing in these files' form is popout's own. So each holds the checksum of the rest of it.
    xmp = as_xmp(credits | {"xmpMM:InstanceID": [_UNSEALED.decode()]})
    options: dict[str, Any] = _OPTIONS[kind] | ({"quality": quality} if quality else {})
    image.save(file := io.BytesIO(), **options, icc_profile=profile, xmp=xmp, exif=as_exif(credits))
    return _sealed(file.getvalue())


def _sealed(data: bytes) -> bytes:
    digest = hashlib.sha256(_SEAL.sub(_UNSEALED, data)).hexdigest()[:32]
    return _SEAL.sub(f"popout:{digest}".encode(), data)


def is_own_picture(data: bytes) -> bool:
    """Tell whether `encode` made a file, which no editor has saved since."""
    return (
        is_own_png(data) or is_own_jpeg(data) or bool(_SEAL.search(data) and _sealed(data) == data)
    )
