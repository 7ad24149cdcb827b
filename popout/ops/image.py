"""Resizing and encoding of pixel arrays."""

import io

import cv2
import numpy as np
from PIL import Image

from popout.ops.arrays import Array, Grey, Pixels


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    """Average areas when shrinking, and interpolate when only enlarging."""
    shrinks = width < pixels.shape[1] or height < pixels.shape[0]
    return cv2.resize(
        pixels, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    )


def shrink_to(pixels: Pixels, side: int) -> Pixels:
    """Shrink a picture until neither side is above `side`."""
    height, width = pixels.shape[:2]
    scale = side / max(height, width)
    if scale >= 1:
        return pixels
    return resize(pixels, max(1, round(width * scale)), max(1, round(height * scale)))


def encode_jpeg(image: Image.Image, quality: int = 92) -> bytes:
    """Encode a JPEG file without chroma subsampling, with the image's ICC profile."""
    file = io.BytesIO()
    image.save(
        file, "JPEG", quality=quality, subsampling=0, icc_profile=image.info.get("icc_profile")
    )
    return file.getvalue()


def is_own_jpeg(data: bytes) -> bool:
    """Tell whether a file has the tables and metadata that `encode_jpeg` gives by default."""
    sample = encode_jpeg(Image.new("RGB", (1, 1)))
    tables, frame = sample.index(b"\xff\xdb"), sample.index(b"\xff\xc0")
    start = tables
    while data[start : start + 2] == b"\xff\xe2":  # A part of a profile.
        start += 2 + int.from_bytes(data[start + 2 : start + 4])
    size = frame - tables + 5
    return (
        data.startswith(sample[:tables])
        and data[start : start + size] == sample[tables : frame + 5]
        and data[start + size + 4 : start + size + 14] == sample[frame + 9 : frame + 19]
        and data.endswith(b"\xff\xd9")
    )


def working_copy(pixels: Pixels, side: int) -> Pixels:
    """Resize the shorter side to `side`. A panorama is squeezed to 2:1, which bounds the work."""
    height, width = pixels.shape[:2]
    width, height = (
        round(side * min(length / min(height, width), 2)) for length in (width, height)
    )
    return resize(pixels, width, height)


def to_lab(pixels: Pixels) -> Array:
    """Convert RGB to CIE-Lab in float32, with L from 0 to 100."""
    # OpenCV's 8-bit conversion is several times faster than its float one.
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab).astype(np.float32)
    return cv2.transform(lab, np.array([[100 / 255, 0, 0, 0], [0, 1, 0, -128], [0, 0, 1, -128]]))


def to_levels(saliency: Array) -> Grey:
    """Convert saliency from 0..1 to 0..255."""
    return cv2.convertScaleAbs(np.maximum(saliency, 0), alpha=255)
