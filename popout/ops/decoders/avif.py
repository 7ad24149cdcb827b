"""AVIF through Pillow, with the colour and the clean aperture that Pillow leaves out."""

import io
import struct
from collections.abc import Iterator

from PIL import Image

from popout.ops.colour import Encoding
from popout.ops.decoders.base import Decoder
from popout.ops.decoders.pillow import load, open_as
from popout.ops.raster import Raster


class Avif(Decoder):
    bytes_per_pixel = 12

    def __init__(self, data: bytes) -> None:
        self._data, self.size = data, open_as(data, "AVIF").size

    def decode(self, side: int | None = None) -> Raster:
        raster = load(image := open_as(self._data, "AVIF"))
        for kind, content in _properties(self._data):
            if kind == b"colr" and bytes(content[:4]) == b"nclx":
                raster.encoding = Encoding.from_cicp(*struct.unpack_from(">2H", content, 4))
            elif kind == b"clap":
                raster.pixels = _cropped(image, *struct.unpack_from(">4IiIiI", content))
        return raster


def _properties(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Yield the properties of the primary item. Its tiles, alpha and gain map have their own."""
    meta = _find(data, b"meta")[4:]
    primary, properties = int.from_bytes(_find(meta, b"pitm")[4:]), _find(meta, b"iprp")
    listed = dict(enumerate(_boxes(_find(properties, b"ipco")), start=1))
    for kind, content in _boxes(properties):
        if kind != b"ipma":
            continue
        read = io.BytesIO(content[8:]).read
        item_bytes, index_bytes = 4 if content[0] else 2, 1 + (content[3] & 1)
        while item := read(item_bytes):
            for _ in range(int.from_bytes(read(1))):
                index = int.from_bytes(read(index_bytes)) % 2 ** (8 * index_bytes - 1)
                if int.from_bytes(item) == primary and index in listed:
                    yield listed[index]


def _cropped(image: Image.Image, *fractions: int) -> Image.Image:
    """Cut out a clean aperture: a size, and an offset from the centre. A wrong one is ignored."""
    if not all(fractions[1::2]):
        return image
    width, height, x, y = (a / b for a, b in zip(fractions[::2], fractions[1::2], strict=True))
    left, top = int(x + (image.width - width) / 2), int(y + (image.height - height) / 2)
    right, bottom = left + round(width), top + round(height)
    fits = 0 <= left < right <= image.width and 0 <= top < bottom <= image.height
    return image.crop((left, top, right, bottom)) if fits else image


def _boxes(data: bytes | memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Yield the type and the content of each box at one level of an ISO base media file."""
    view, start = memoryview(data), 0
    while start + 8 <= len(view):
        length, kind = struct.unpack_from(">I4s", view, start)
        header = 16 if length == 1 else 8
        length = int.from_bytes(view[start + 8 : start + 16]) if length == 1 else length
        end = start + length if length >= header else len(view)
        yield kind, view[start + header : end]
        start = end


def _find(data: bytes | memoryview, wanted: bytes) -> memoryview:
    """Return the content of the first box of a type, which is empty if there is none."""
    return next((content for kind, content in _boxes(data) if kind == wanted), memoryview(b""))
