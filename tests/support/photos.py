"""Photographs for tests, and the ways that people save them."""

import functools
import io
import struct
import zlib

import numpy as np
import skimage.data
from PIL import Image


@functools.cache
def _original():
    return Image.fromarray(skimage.data.astronaut()[:384]).resize((320, 240))


def photo(number=0):
    """A portrait. Each number has its own width, so a result cannot be taken for another's."""
    return _original().resize((320 + number, 240))


def encode(image, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def jpeg(number=0):
    return encode(photo(number), quality=90)


def png_that_claims(width, height):
    data = encode(photo(), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def painted(box=(270, 20, 310, 60), size=(320, 240)):
    """A mask with one rectangle, where no model finds anything in `photo`."""
    mask = Image.new("L", size)
    mask.paste(255, box)
    return mask


def decode(data):
    return Image.open(io.BytesIO(data))


def iou(first, second):
    first, second = np.asarray(first) > 127, np.asarray(second) > 127
    return (first & second).sum() / (first | second).sum()
