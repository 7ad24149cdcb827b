"""ICC profiles. One that is damaged or made for other colours is ignored, as viewers ignore it."""

import io
from contextlib import suppress
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from popout.ops.arrays import Array


def is_rgb(profile: bytes | None) -> bool:
    return not profile or profile[16:20] == b"RGB "


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Convert an image's colours to sRGB, and leave out its alpha."""
    opaque = image.convert(image.mode[:-1]) if image.mode in ("LA", "RGBA") else image
    if profile and (transform := _srgb_transform(profile, opaque.mode)):
        return transform.apply(opaque)
    return opaque if opaque.mode == "RGB" else opaque.convert("RGB")


def is_linear(profile: bytes | None, mode: str) -> bool:
    """Tell whether a profile is for linear light, whose shadows need more than eight bits."""
    middle = Image.new("L", (1, 1), 128).convert(mode)
    return min(to_srgb(middle, profile).tobytes()) > 175


def deep_to_srgb(values: Array, profile: bytes) -> Array:
    """Convert grey or RGB from 0 to 1 into 8-bit sRGB, with no rounding on the way."""
    import imagecodecs

    is_grey = values.shape[2] == 1
    return imagecodecs.cms_transform(
        np.ascontiguousarray(values[..., 0] if is_grey else values, np.float32),
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace="gray" if is_grey else "rgb",
        outcolorspace="rgb",
        outdtype=np.uint8,
    )


def colour_in_profile(colour: tuple[int, int, int], profile: bytes | None) -> tuple[int, ...]:
    """Convert an sRGB colour to the numbers that look the same under this profile."""
    return tuple(in_profile(np.array([[colour]], np.uint8), profile).tobytes())


def in_profile(pixels: Array, profile: bytes | None) -> Array:
    """Convert a picture's sRGB pixels in the same way."""
    if not profile:
        return pixels
    image = Image.fromarray(pixels)
    with suppress(ImageCms.PyCMSError):
        ImageCms.profileToProfile(
            image, ImageCms.createProfile("sRGB"), io.BytesIO(profile), inPlace=True
        )
    return np.asarray(image)


@lru_cache(maxsize=16)
def _srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        return ImageCms.buildTransform(
            ImageCms.getOpenProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            flags=ImageCms.Flags.NOCACHE,  # The one-pixel cache is not safe across threads.
        )
    except ImageCms.PyCMSError:
        return None
