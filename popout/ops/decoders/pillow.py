"""WebP, GIF, BMP, JPEG 2000 and PNM through Pillow, and images that the caller has opened."""

import io
import struct

from PIL import ExifTags, Image

from popout.ops.decoders.base import Decoder
from popout.ops.raster import Raster

_BYTES_PER_PIXEL = {"WEBP": 12, "JPEG2000": 24, "GIF": 6}


class Pillow(Decoder):
    def __init__(self, source: bytes | Image.Image) -> None:
        self._source = source
        image = self._open()
        self.size = image.size
        self.bytes_per_pixel = _BYTES_PER_PIXEL.get(image.format or "", 8)

    def decode(self, side: int | None = None) -> Raster:
        image = self._open()
        return load(image.copy() if image is self._source else image)

    def _open(self) -> Image.Image:
        if isinstance(self._source, Image.Image):
            return self._source
        return open_as(self._source, "WEBP", "GIF", "BMP", "JPEG2000", "PPM")


def open_as(data: bytes, *formats: str) -> Image.Image:
    """Open a file with these of Pillow's readers alone. Others can run outside programs."""
    return Image.open(io.BytesIO(data), formats=formats)


def load(image: Image.Image) -> Raster:
    """Decode an opened image."""
    image.load()
    return Raster(image, profile=profile_of(image), orientation=orientation_of(image))


def profile_of(image: Image.Image) -> bytes | None:
    profile = image.info.get("icc_profile")
    return profile if isinstance(profile, bytes) else None


def orientation_of(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, TypeError, ValueError, struct.error):
        return 1  # Viewers ignore damaged EXIF.
