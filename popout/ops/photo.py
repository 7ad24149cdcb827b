"""Image files as a viewer shows them: upright, in eight bits, with their colours managed."""

from functools import cached_property

import numpy as np
from PIL import Image

from popout.ops import icc
from popout.ops.arrays import Grey, Pixels
from popout.ops.credits import Credits, read_credits
from popout.ops.decoders.base import Decoder, named_failures
from popout.ops.decoders.registry import open_image
from popout.ops.raster import SIDEWAYS, strips, upright
from popout.ops.transparency import own_mask


class Photo:
    """One image, decoded when it is needed and at no more than the scale that is needed.

    Any method raises `UnreadableImageError` if the file turns out to be broken.
    """

    def __init__(self, source: bytes | Image.Image, name: str = "") -> None:
        self._source = source
        self._name = name
        self._frame: Image.Image | None = None
        self._size: tuple[int, int] | None = None

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "decoder"}

    @cached_property
    def decoder(self) -> Decoder:
        """Its decoder, which has read the header and nothing more."""
        return open_image(self._source, self._name)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height after rotation."""
        if self._size is None:
            self._decode(1)
        assert self._size is not None
        return self._size

    def preview(self, side: int) -> Pixels:
        """Decode sRGB pixels with at least `side` on each side, if the image has so many.

        Transparent parts are shown over white, since what they hide is arbitrary.
        """
        return self._shown(self._decode(side), side)

    def part(self, window: tuple[int, int, int, int], side: int) -> Pixels:
        """Decode what is inside a window, as `preview` does the whole."""
        (left, top, right, bottom), (width, height) = window, self.size
        frame = self._decode(side * min(width, height) // min(right - left, bottom - top))
        scale = np.tile(np.divide(frame.size, self.size), 2)
        return self._shown(frame.crop(tuple(scale * window)), side)

    @staticmethod
    def _shown(frame: Image.Image, side: int) -> Pixels:
        shrink = tuple(max(1, length // (2 * side)) for length in frame.size)
        small = frame.reduce((shrink[0], shrink[1])) if max(shrink) > 1 else frame
        colours = icc.to_srgb(small, frame.info["icc_profile"])
        if small.has_transparency_data:
            white = Image.new("RGB", small.size, "white")
            colours = Image.composite(colours, white, small.getchannel("A"))
        return np.asarray(colours)

    @cached_property
    def alpha(self) -> Grey | None:
        """The image's own opacity at full size, or None if it has none."""
        if self.decoder.is_opaque or not (frame := self._decode(None)).has_transparency_data:
            return None
        return np.asarray(frame.getchannel("A"))

    @cached_property
    def own_mask(self) -> Grey | None:
        """All that is opaque, if the picture is already cut out."""
        return None if self.alpha is None else own_mask(self.alpha, self.preview)

    @cached_property
    def credits(self) -> Credits:
        return read_credits(self._source)

    def colours(self) -> tuple[Pixels, bytes | None]:
        """Decode RGB at full size, and give the ICC profile that it is in. None means sRGB."""
        return self._colours

    @cached_property
    def _colours(self) -> tuple[Pixels, bytes | None]:
        if (frame := self._frame) and frame.size != self._size and frame.mode == "RGB":
            # A large JPEG. Its way through Pillow would take longer than decoding it does.
            with named_failures():
                raster = self.decoder.decode()
            if isinstance(raster.pixels, np.ndarray) and icc.is_rgb(raster.profile):
                return upright(raster.pixels, raster.orientation), raster.profile
        frame = self._decode(None)
        profile = frame.info["icc_profile"]
        keeps_profile = frame.mode in ("RGB", "RGBA") and icc.is_rgb(profile)
        pixels = np.empty((frame.height, frame.width, 3), np.uint8)
        for top, bottom in strips(*frame.size):
            strip = frame.crop((0, top, frame.width, bottom))
            pixels[top:bottom] = np.asarray(icc.to_srgb(strip, None if keeps_profile else profile))
        _ = self.own_mask  # With that, nothing more is needed of the frame.
        self._frame = None
        return pixels, profile if keeps_profile else None

    def _decode(self, side: int | None) -> Image.Image:
        """Decode the upright first frame, at the smallest scale that covers `side`."""
        if (frame := self._frame) and (
            frame.size == self._size or (side and min(frame.size) >= side)
        ):
            return frame
        decoder = self.decoder
        with named_failures():
            raster = decoder.decode(side)
            self._frame = frame = raster.picture()
        turned = decoder.size[::-1] if raster.orientation in SIDEWAYS else decoder.size
        self._size = turned if decoder.scales else frame.size
        return frame
