"""JPEG through simplejpeg. Pillow drives the same library, but hides its warnings of damage."""

import re
from functools import cached_property

import numpy as np
import simplejpeg

from popout.errors import UnreadableImageError
from popout.ops.arrays import Array
from popout.ops.decoders.base import TRUNCATED, Decoder
from popout.ops.decoders.pillow import load, open_as, orientation_of, profile_of
from popout.ops.raster import Raster, Space

_DAMAGED_SCAN = re.compile("premature end|bad Huffman code|instead of RST", re.IGNORECASE)
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_END, _SCAN = 0xD9, 0xDA
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PROGRESSIVE, _LOSSLESS = (0xC2, 0xCA), (0xC3, 0xCB)
_SPACES: dict[str, Space] = {"L": "L", "RGB": "RGB", "CMYK": "CMYK"}


class Jpeg(Decoder):
    is_opaque = scales = True

    def __init__(self, data: bytes) -> None:
        self._data, self._header = data, open_as(data, "JPEG")
        self.size, self._space = self._header.size, _SPACES[self._header.mode]
        # A progressive file's coefficients are all held, at whatever scale it is decoded.
        self.bytes_per_pixel = 2 * len(self._space) if "progressive" in self._header.info else 0.2

    def decode(self, side: int | None = None) -> Raster:
        if _has_rare_sampling(self._data):
            (image := open_as(self._data, "JPEG")).draft(None, (side, side) if side else None)
            return load(image)
        scale = next((n for n in (8, 4, 2) if side and min(self.size) // side >= n), 1)
        return Raster(
            self._samples(*(-(-length // scale) for length in self.size)),
            self._space,
            inverted=self._space == "CMYK",
            profile=profile_of(self._header),
            orientation=orientation_of(self._header),
        )

    def _samples(self, width: int, height: int) -> Array:
        def read(data: bytes, strict: bool) -> Array:
            colours = "GRAY" if self._space == "L" else self._space
            size = {"min_width": width, "min_height": height}
            return np.asarray(simplejpeg.decode_jpeg(data, colours, strict=strict, **size))

        try:
            return read(self._data, strict=True)
        except ValueError:
            # Only the first complaint is heard, and a camera's quirk may come before any damage.
            data, has_end = self._tidied
        try:
            return read(data, strict=True)
        except ValueError as error:
            if not _DAMAGED_SCAN.search(str(error)):
                return read(data, strict=False)
            if has_end:
                raise
            raise UnreadableImageError(TRUNCATED) from error

    @cached_property
    def _tidied(self) -> tuple[bytes, bool]:
        return _tidy(self._data)


def _has_rare_sampling(data: bytes) -> bool:
    """Tell whether the chroma is subsampled in none of the six ways that simplejpeg knows."""
    try:
        simplejpeg.decode_jpeg_header(data, strict=False)
    except (ValueError, KeyError) as error:
        return "subsampling" in str(error)
    return False


def _tidy(data: bytes) -> tuple[bytes, bool]:
    """Rewrite a file up to its last scan, in standard form. Also tell whether it had its end.

    Phones leave out the end marker, append their own data, and write zeros in a scan's header.
    """
    parts, position, frame = [data[:2]], 2, 0
    awaited: set[tuple[int, int]] = set()  # The components' coefficients that lack their last bit.
    while (marker := _MARKER.search(data, position)) and (kind := marker[0][1]) != _END:
        start = marker.start()
        position = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        segment = data[start:position]
        if position > len(data):
            raise UnreadableImageError(TRUNCATED)
        if kind in _FRAMES:
            frame, awaited = kind, {(part, index) for part in segment[10::3] for index in range(64)}
        if kind != _SCAN:
            is_metadata = 0xE1 <= kind <= 0xED or kind == 0xFE
            parts += [] if is_metadata else [segment]
            continue
        first, last, bits = segment[-3:] if frame in _PROGRESSIVE else (0, 63, 0)
        if not bits & 15:
            awaited -= {(part, n) for part in segment[5:-3:2] for n in range(first, last + 1)}
        following = _MARKER.search(data, position)
        # Zeros at the very end are the unfilled part of a download, and would decode as pixels.
        end = following.start() if following else len(data.rstrip(b"\0")) + 2
        header = segment if frame in _LOSSLESS else segment[:-3] + bytes([first, last, bits])
        parts += [header, data[position:end]]
        position = end
        if not awaited:
            marker = following
            break
    has_end = bool(marker and marker[0][1] == _END)
    if awaited and not has_end:
        raise UnreadableImageError(TRUNCATED)
    return b"".join([*parts, b"\xff\xd9"]), has_end
