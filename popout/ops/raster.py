"""Pixels as a file stores them, and their conversion to an upright picture of eight bits."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import cv2
import numpy as np
from PIL import Image

from popout.ops import icc
from popout.ops.arrays import Array
from popout.ops.colour import Encoding

Space = Literal["L", "RGB", "CMYK", "LAB"]
CHANNELS: dict[Space, int] = {"L": 1, "RGB": 3, "CMYK": 4, "LAB": 3}

_STRIP = 2**18
"""Pixels that are converted at a time, so that no large image is ever held in floats."""
_THUMBNAIL = 512
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS = (5, 6, 7, 8)
"""The EXIF orientations that exchange width and height."""


@dataclass
class Raster:
    """What a decoder gives: the samples, and all that the file says of their meaning."""

    pixels: Image.Image | Array
    """An array is (H, W, C), of any type. A channel after the colours is alpha."""
    space: Space = "RGB"
    """Of an array. In LAB, a and b are neutral at half of their range."""
    bits: int | None = None
    """Of an array's integers, if they use fewer than their type has."""
    inverted: bool = False
    """The colours count down from the top of their range."""
    matte: float | None = None
    """The level, from 0 to 1, with which translucent colours are blended. 0 is premultiplied."""
    profile: bytes | None = None
    encoding: Encoding = field(default_factory=Encoding)
    """It replaces the profile if it is HDR, and otherwise counts only without one."""
    orientation: int = 1

    def picture(self) -> Image.Image:
        """Convert to L, LA, RGB, RGBA or CMYK, with its profile in `info` unless it is sRGB."""
        image, profile = self.pixels, self.profile
        is_encoded = self.encoding.is_hdr or not (profile or self.encoding.is_srgb)
        if not isinstance(image, Image.Image):
            image, profile = self._from_samples(image, is_encoded)
        elif is_encoded or _is_deep(image):
            return self._as_array(image).picture()
        else:
            image = _plain_mode(image)
        if self.orientation in _UPRIGHT:
            image = image.transpose(_UPRIGHT[self.orientation])
        image.info["icc_profile"] = profile
        return image

    def levels(self) -> Image.Image:
        """Convert as `picture` does, but keep the numbers: those of a mask are not colours."""
        raster = replace(self, profile=None, encoding=Encoding())
        if isinstance(self.pixels, Image.Image) and _is_deep(self.pixels):
            raster = raster._as_array(self.pixels)
        samples = raster.pixels
        if isinstance(samples, np.ndarray) and samples.dtype.kind in "iu" and samples.max() <= 255:
            raster.bits = min(raster.bits or 8, 8)  # Eight bits in a file of sixteen.
        return raster.picture()

    @property
    def is_indexed(self) -> bool:
        return isinstance(self.pixels, Image.Image) and self.pixels.mode == "P"

    def _as_array(self, image: Image.Image) -> "Raster":
        samples = np.atleast_3d(np.asarray(image if _is_deep(image) else _plain_mode(image)))
        if _is_deep(image) and (clear := image.info.get("transparency")) is not None:
            samples = np.dstack([samples, (samples != clear) * np.uint16(65535)])
        space: Space = "L" if samples.shape[2] < 3 else "RGB"
        return replace(self, pixels=samples, space=space)

    def _from_samples(self, samples: Array, is_encoded: bool) -> tuple[Image.Image, bytes | None]:
        height, width = samples.shape[:2]
        count, profile = CHANNELS[self.space], self.profile
        has_alpha, white = samples.shape[2] > count, self._white(samples)
        opaque = 1.0 if samples.dtype.kind == "f" and samples[..., -1].max() <= 1 else white

        convert: Callable[[Array], Array] | None = None
        if is_encoded and self.space in ("L", "RGB"):
            step = 1 + max(height, width) // _THUMBNAIL
            thumbnail = self._colours(samples[::step, ::step], white, opaque)
            convert = self.encoding.converter(thumbnail, white)
        elif profile and samples.itemsize > 1 and icc.is_linear(profile, self.space):
            convert = lambda colours: icc.deep_to_srgb(colours / white, profile)  # noqa: E731
        # Pillow has no mode for these, and so they cannot wait for their conversion.
        to_srgb = self.space == "LAB" or (self.space == "CMYK" and has_alpha)

        picture = None
        for top, bottom in strips(width, height):
            colours = self._colours(samples[top:bottom], white, opaque)
            levels = convert(colours) if convert else _eight_bits(colours, white)
            strip = _image(levels, "RGB" if convert and levels.shape[2] == 3 else self.space)
            strip = icc.to_srgb(strip, profile) if to_srgb else strip
            if has_alpha:
                alpha = _eight_bits(samples[top:bottom, :, count : count + 1], opaque)
                strip.putalpha(_image(alpha, "L"))
            if strip.height == height:
                picture = strip
            else:
                picture = picture or Image.new(strip.mode, (width, height), None)
                picture.paste(strip, (0, top))
        assert picture is not None
        return picture, None if convert or to_srgb else profile

    def _white(self, samples: Array) -> float:
        """Find the top of the samples' range."""
        if self.bits or (samples.dtype.kind == "u" and samples.itemsize <= 2):
            return float(2 ** (self.bits or 8 * samples.itemsize) - 1)
        # The rest have no agreed range. Colour from 0 to 1 may have highlights above that.
        colours = samples[..., : CHANNELS[self.space]]
        if self.space != "L" and np.nanmedian(colours[::8, ::8]) <= 1 and colours.dtype.kind == "f":
            return 1.0
        return float(colours.max(initial=1, where=np.isfinite(colours)))

    def _colours(self, samples: Array, white: float, opaque: float) -> Array:
        """Take the colour channels, counting up and free of their matte."""
        count = CHANNELS[self.space]
        colours = samples[..., :count]
        if colours.dtype.kind == "f":
            colours = np.nan_to_num(colours.astype(np.float32), posinf=white, neginf=0)
        if self.matte is not None and samples.shape[2] > count:
            alpha = np.nan_to_num(samples[..., count : count + 1] / np.float32(opaque))
            colours = (colours - self.matte * white * (1 - alpha)) / np.maximum(alpha, 1e-6)
        return white - colours if self.inverted else colours


def strips(width: int, height: int) -> Iterator[tuple[int, int]]:
    """Cut an image into bands of rows that fit the processor's cache."""
    step = 1 + _STRIP // width
    return ((top, min(top + step, height)) for top in range(0, height, step))


def upright(pixels: Array, orientation: int) -> Array:
    """Turn an array as an EXIF orientation says, in place where that can be done."""
    if orientation in SIDEWAYS:
        pixels = cv2.transpose(pixels)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if flip is None else cv2.flip(pixels, flip, pixels)


def _eight_bits(samples: Array, white: float) -> Array:
    if samples.dtype == np.uint8 and white == 255:
        return samples
    scaled = np.nan_to_num(samples) if samples.dtype.kind == "f" else samples
    return np.asarray((scaled * np.float32(255 / white) + 0.5).clip(0, 255).astype(np.uint8))


def _image(levels: Array, mode: str) -> Image.Image:
    if mode == "LAB":
        return Image.merge(mode, [Image.fromarray(plane) for plane in levels.transpose(2, 0, 1)])
    return Image.frombytes(mode, levels.shape[1::-1], np.ascontiguousarray(levels).data)


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith("I") or image.mode == "F"


def _plain_mode(image: Image.Image) -> Image.Image:
    """Convert an image of eight bits or fewer to L, LA, RGB, RGBA or CMYK."""
    if image.has_transparency_data:
        return image if image.mode in ("LA", "RGBA") else image.convert("RGBA")
    if image.mode in ("L", "RGB", "CMYK"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")
