"""JPEG XL through the libjxl that imagecodecs ships.

Its C interface is called directly, since imagecodecs reports neither the size nor the colour.
"""

import ctypes
import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_double, c_int, c_size_t, c_uint32, c_void_p
from dataclasses import replace

import numpy as np

from popout.errors import UnreadableImageError
from popout.ops.colour import Encoding
from popout.ops.decoders.base import TRUNCATED, Decoder, format_refusal
from popout.ops.raster import Raster

_jxl = ctypes.CDLL(importlib.import_module("imagecodecs._jpegxl").__file__)
_jxl.JxlDecoderCreate.restype = c_void_p

_NEED_INPUT, _NEED_BUFFER, _BASIC_INFO, _COLOUR, _FULL_IMAGE = 2, 5, 0x40, 0x100, 0x1000
_OF_THE_PIXELS = 1
_UINT8, _UINT16 = 2, 3
_GAMMA = 65535


class _BasicInfo(ctypes.Structure):
    _fields_ = (
        ("have_container", c_int),
        ("width", c_uint32),
        ("height", c_uint32),
        ("bits", c_uint32),
        ("unused", c_uint32 * 9),
        ("colours", c_uint32),
        ("extra_channels", c_uint32),
        ("alpha_bits", c_uint32),
        ("rest", c_uint32 * 64),
    )


class _ColourEncoding(ctypes.Structure):
    _fields_ = (
        ("space", c_int),
        ("white_point", c_int),
        ("white", c_double * 2),
        ("primaries", c_int),
        ("corners", c_double * 6),
        ("transfer", c_int),
        ("gamma", c_double),
        ("intent", c_int),
    )


class _PixelFormat(ctypes.Structure):
    _fields_ = (("channels", c_uint32), ("type", c_int), ("endianness", c_int), ("align", c_size_t))


class JpegXl(Decoder):
    bytes_per_pixel = 20

    def __init__(self, data: bytes) -> None:
        self._data, self._info = data, _BasicInfo()
        with _reading(data, _BASIC_INFO) as decoder:
            _jxl.JxlDecoderGetBasicInfo(decoder, byref(self._info))
        self.size = self._info.width, self._info.height

    def decode(self, side: int | None = None) -> Raster:
        info = self._info
        channels = info.colours + bool(info.alpha_bits)
        with _reading(self._data, _COLOUR, _FULL_IMAGE) as decoder:
            encoding, profile = _colour(decoder)
            # A lossy file with a profile comes out in linear light.
            is_deep = not encoding.is_srgb or bool(profile and info.bits > 8)
            samples = np.empty((info.height, info.width, channels), "u2" if is_deep else "u1")
            layout = _PixelFormat(channels, _UINT16 if is_deep else _UINT8)
            _advance(decoder, _NEED_BUFFER)
            buffer = c_void_p(samples.ctypes.data), c_size_t(samples.nbytes)
            _jxl.JxlDecoderSetImageOutBuffer(decoder, byref(layout), *buffer)
            _advance(decoder, _FULL_IMAGE)
        return Raster(samples, "L" if channels < 3 else "RGB", profile=profile, encoding=encoding)


@contextmanager
def _reading(data: bytes, first: int, later: int = 0) -> Iterator[c_void_p]:
    """Decode a file up to the `first` event. `later` is another one to stop at."""
    decoder = c_void_p(_jxl.JxlDecoderCreate(None))
    try:
        _jxl.JxlDecoderSubscribeEvents(decoder, first | later)
        _jxl.JxlDecoderSetUnpremultiplyAlpha(decoder, 1)
        _jxl.JxlDecoderSetInput(decoder, data, c_size_t(len(data)))
        _advance(decoder, first)
        yield decoder
    finally:
        _jxl.JxlDecoderDestroy(decoder)


def _advance(decoder: c_void_p, event: int) -> None:
    if (status := _jxl.JxlDecoderProcessInput(decoder)) == _NEED_INPUT:
        raise UnreadableImageError(TRUNCATED)
    if status != event:
        raise UnreadableImageError("corrupt: the JPEG XL stream is damaged")


def _colour(decoder: c_void_p) -> tuple[Encoding, bytes | None]:
    """Ask what the decoded samples will mean: an encoding, or else a profile."""
    stated, size = _ColourEncoding(), c_size_t()
    if not _jxl.JxlDecoderGetColorAsEncodedProfile(decoder, _OF_THE_PIXELS, byref(stated)):
        encoding = Encoding.from_cicp(1, stated.transfer)
        if stated.transfer == _GAMMA:
            encoding = replace(encoding, transfer=1 / stated.gamma)
        if any(stated.corners):  # Grey has none.
            encoding = replace(encoding, primaries=(*stated.white, *stated.corners))
        return encoding, None
    _jxl.JxlDecoderGetICCProfileSize(decoder, _OF_THE_PIXELS, byref(size))
    profile = ctypes.create_string_buffer(size.value)
    _jxl.JxlDecoderGetColorAsICCProfile(decoder, _OF_THE_PIXELS, profile, size)
    if profile.raw[16:20] == b"CMYK":
        raise format_refusal("JPEG XL in CMYK")
    return Encoding(), profile.raw
