"""PNG files, compressed by ISA-L. libpng's zlib would take most of a large photo's time."""

import re
import struct

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}
_XMP = b"XML:com.adobe.xmp\0\0\0\0\0"
_OWN_XMP = _XMP + b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:dc='
"""How popout's packet starts. A tool that tags a file leaves its pixels' chunks as they are."""
_UP = 2
"""The filter that stores each byte less the one above it."""
_STRIP = 2**18
"""Bytes filtered at a time, which then are still in the cache when they are compressed."""


def encode_png(
    pixels: NDArray[np.uint8], profile: bytes | None = None, xmp: bytes | None = None
) -> bytes:
    """Encode grey, RGB or RGBA in eight bits, with its ICC profile and XMP if it has any."""
    height, width = pixels.shape[:2]
    rows = pixels.reshape(height, -1)
    colour_type = _COLOUR_TYPES[rows.shape[1] // width]
    parts = [
        _SIGNATURE,
        *_chunk(b"IHDR", struct.pack(">2I5B", width, height, 8, colour_type, 0, 0, 0)),
    ]
    if profile:
        parts += _chunk(b"iCCP", b"ICC Profile\0\0" + isal_zlib.compress(profile))
    if xmp:
        parts += _chunk(b"iTXt", _XMP + xmp)
    compressor, above = isal_zlib.compressobj(1), np.zeros_like(rows[0])
    step = min(height, 1 + _STRIP // rows.shape[1])
    filtered = np.full((step, 1 + rows.shape[1]), _UP, np.uint8)
    for top in range(0, height, step):
        strip = rows[top : top + step]
        np.subtract(strip[0], above, out=filtered[0, 1:])
        np.subtract(strip[1:], strip[:-1], out=filtered[1 : len(strip), 1:])
        above = strip[-1]
        if data := compressor.compress(filtered[: len(strip)].data):
            parts += _chunk(b"IDAT", data)
    return b"".join([*parts, *_chunk(b"IDAT", compressor.flush()), *_chunk(b"IEND", b"")])


def is_own_png(data: bytes) -> bool:
    """Tell whether a file has the form that `encode_png` gives, which no editor's has.

    That is no metadata but a profile and XMP, ISA-L's header, and the filter Up on every row.
    """
    chunks, start = [], len(_SIGNATURE)
    while start + 12 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        chunks.append((kind, memoryview(data)[start + 8 : start + 8 + length]))
        start += 12 + length
    kinds = b"".join(kind for kind, _ in chunks)
    if start != len(data) or not re.fullmatch(b"IHDR(iCCP)?(iTXt)?(IDAT)+IEND", kinds):
        return False
    if any(kind == b"iTXt" and content[: len(_OWN_XMP)] != _OWN_XMP for kind, content in chunks):
        return False
    stream = b"".join(content for kind, content in chunks[:6] if kind == b"IDAT")
    try:
        width, _, depth, colour_type = struct.unpack_from(">2I2B", chunks[0][1])
        rows = isal_zlib.decompressobj().decompress(stream, _STRIP)
    except (struct.error, isal_zlib.error):  # type: ignore[misc]
        return False
    channels = {kind: count for count, kind in _COLOUR_TYPES.items()}.get(colour_type, 0)
    return (depth, stream[:2]) == (8, b"\x78\x5e") and set(rows[:: 1 + width * channels]) == {_UP}


def _chunk(kind: bytes, data: bytes) -> list[bytes]:
    checksum = isal_zlib.crc32(data, isal_zlib.crc32(kind))
    return [struct.pack(">I", len(data)), kind, data, struct.pack(">I", checksum)]
