"""PNG through Pillow, which is given only the chunks that bear on the picture."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from isal import isal_zlib
from PIL import PngImagePlugin

from popout.errors import UnreadableImageError
from popout.ops.arrays import Array
from popout.ops.colour import SRGB, Encoding, is_gamut
from popout.ops.decoders.base import DAMAGED_HEADER, TRUNCATED, Decoder
from popout.ops.decoders.pillow import load, open_as
from popout.ops.raster import Raster

_PICTURE = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_TEXT = (b"tEXt", b"zTXt", b"iTXt")
_MAY_HOLD_ORIENTATION = (b"Raw profile type exif\0", b"exif\0", b"XML:com.adobe.xmp\0")
_MAX_TEXT = PngImagePlugin.MAX_TEXT_CHUNK
_MAX_PROFILE = 2**25
_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
_ADAM7 = (
    *((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4)),
    *((0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)),
)
_PIECE = 2**13
"""Compressed bytes that are inflated at a time. They may grow a thousandfold."""


class Png(Decoder):
    def __init__(self, data: bytes) -> None:
        if data[12:16] == b"CgBI":
            raise UnreadableImageError("unsupported format: Apple's CgBI variant is not a PNG")
        if data[12:16] != b"IHDR":
            raise UnreadableImageError(DAMAGED_HEADER)
        width, height, self._depth = struct.unpack_from(">2IB", data, 16)
        self._data, self.size = data, (width, height)
        self.bytes_per_pixel = 20 if self._depth == 16 else 6

    def decode(self, side: int | None = None) -> Raster:
        kept: list[bytes | memoryview] = [self._data[:8]]
        stated: dict[bytes, bytes] = {}
        for kind, chunk in _chunks(self._data):
            if kind in _PICTURE or kind == b"eXIf" or (kind in _TEXT and _is_wanted(kind, chunk)):
                kept.append(chunk)
            elif kind in (b"cICP", b"iCCP", b"sRGB", b"gAMA", b"cHRM"):
                stated.setdefault(kind, bytes(chunk[8:-4]))
        file = b"".join(kept)
        raster = load(image := open_as(file, "PNG"))
        # Where the stream ends early, Pillow leaves zeros.
        rows = (image.crop((0, y, image.width, y + 1)) for y in range(image.height)[-2:])
        if not all(row.tobytes().strip(b"\0") for row in rows) and _is_short(file):
            raise UnreadableImageError(TRUNCATED)
        raster.encoding = _encoding(stated)
        raster.profile = None if b"cICP" in stated else _profile(stated.get(b"iCCP", b""))
        if self._depth == 16 and not raster.encoding.is_srgb and self._data[25] in (2, 6):
            # Pillow keeps only the high bytes, which are too few for linear light and for HDR.
            raster.pixels = np.asarray(image).astype(np.uint16) << 8 | _low_bytes(file)
        return raster


def _is_short(file: bytes) -> bool:
    """Tell whether the compressed stream holds fewer bytes than the header promises."""
    width, height, depth, colour_type, interlaced = struct.unpack_from(">2I2B2xB", file, 16)
    bits, missing = depth * _SAMPLES[colour_type], 0
    for left, top, across, down in _ADAM7 if interlaced else [(0, 0, 1, 1)]:
        columns = len(range(left, width, across))
        missing += len(range(top, height, down)) * (bool(columns) + (columns * bits + 7) // 8)
    inflater = isal_zlib.decompressobj()
    for kind, chunk in _chunks(file):
        for start in range(8, len(chunk) - 4, _PIECE) if kind == b"IDAT" else ():
            if missing > 0 and not inflater.eof:
                missing -= len(inflater.decompress(chunk[:-4][start : start + _PIECE]))
    return missing > 0


def _low_bytes(file: bytes) -> Array:
    """Decode 16-bit colour again as if it were little-endian, and so get its other half."""
    image: Any = open_as(file, "PNG")
    mode, (tile,) = f"{image.mode};16L", image.tile
    image.tile = [
        tile._replace(args=mode if isinstance(tile.args, str) else (mode, *tile.args[1:]))
    ]
    return np.asarray(image)


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Yield each whole chunk, but for damaged metadata. Pillow judges what a cut file has lost."""
    start, view = 8, memoryview(data)
    while start + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        chunk, start = view[start : start + length + 12], start + length + 12
        if start > len(data):
            if kind == b"IDAT":
                yield kind, chunk
            return
        if isal_zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            yield kind, chunk
        elif kind in (b"IHDR", b"PLTE", b"IDAT"):
            raise UnreadableImageError(f"corrupt: its {kind.decode()} chunk fails its checksum")
        if kind == b"IEND":
            return


def _is_wanted(kind: bytes, chunk: memoryview) -> bool:
    """Tell whether a text may hold the orientation, and is small enough to look through."""
    if len(chunk) > _MAX_TEXT or not (text := bytes(chunk[8:-4])).startswith(_MAY_HOLD_ORIENTATION):
        return False
    value = text.partition(b"\0")[2]
    if kind == b"zTXt":
        return value[:1] == b"\0" and _inflate(value[1:], _MAX_TEXT) is not None
    return kind == b"tEXt" or value[:1] == b"\0"


def _profile(chunk: bytes) -> bytes | None:
    return _inflate(chunk.partition(b"\0")[2][1:], _MAX_PROFILE)


def _inflate(stream: bytes, limit: int) -> bytes | None:
    """Decompress metadata. None means that it is damaged or too large."""
    with suppress(isal_zlib.error):  # type: ignore[arg-type]
        data = (inflater := isal_zlib.decompressobj()).decompress(stream, limit)
        return data if inflater.eof else None
    return None


def _encoding(stated: dict[bytes, bytes]) -> Encoding:
    """Read the colour chunks, in the standard's order of precedence."""
    if len(cicp := stated.get(b"cICP", b"")) == 4:
        return Encoding.from_cicp(cicp[0], cicp[1], bool(cicp[3]))
    gamma = int.from_bytes(stated.get(b"gAMA", b"")[:4]) / 1e5
    if b"sRGB" in stated or not 0.1 <= gamma <= 10:
        return Encoding()
    points = stated.get(b"cHRM", b"")
    primaries = tuple(np.frombuffer(points, ">u4") / 1e5) if len(points) == 32 else SRGB
    return Encoding(primaries if is_gamut(primaries) else SRGB, 1 / gamma)
