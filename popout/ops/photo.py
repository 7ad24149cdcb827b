"""Image files as a viewer shows them: upright, in eight bits, with their colours managed."""

import io
import re
import struct
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache

import cv2
import numpy as np
import pi_heif
import simplejpeg
from PIL import ExifTags, Image, ImageCms, TiffImagePlugin, UnidentifiedImageError

from popout.errors import UnreadableImageError
from popout.ops import formats
from popout.ops.arrays import Grey, Pixels
from popout.ops.formats import MAX_PIXELS

pi_heif.register_heif_opener(thumbnails=False, decode_threads=1)
if Image.MAX_IMAGE_PIXELS is not None:
    # Pillow's limit is process-wide, and below the size of real panoramas and scans.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)
_DAMAGED_SCAN = re.compile("premature end of data segment|bad Huffman code|instead of RST")
_TOO_MANY_PIXELS = f"too large: the limit is {MAX_PIXELS // 10**6} megapixels"


class Photo:
    """One image, decoded when it is needed and at no more than the scale that is needed.

    Any method raises `UnreadableImageError` if the file turns out to be broken.
    """

    def __init__(self, source: bytes | Image.Image, name: str = "") -> None:
        self._source = source
        self._name = name
        self._frame: Image.Image | None = None
        self._size = (0, 0)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height after rotation."""
        if self._frame is None:
            self._decode(1)
        return self._size

    def stated_pixels(self) -> int:
        """Count the pixels that the header claims, without decoding anything."""
        with _named_failures():
            image = self.open()
        return image.width * image.height

    def preview(self, side: int) -> Pixels:
        """Decode sRGB pixels with at least `side` on each side, if the image has so many.

        Transparent parts are shown over white, since what they hide is arbitrary.
        """
        frame = self._decode(side)
        shrink = tuple(max(1, length // (2 * side)) for length in frame.size)
        small = frame.reduce((shrink[0], shrink[1])) if max(shrink) > 1 else frame
        colours = _to_srgb(small, _profile(frame))
        if small.has_transparency_data:
            white = Image.new("RGB", small.size, "white")
            colours = Image.composite(colours, white, small.getchannel("A"))
        return np.asarray(colours)

    @cached_property
    def alpha(self) -> Grey | None:
        """The image's own opacity at full size, or None if it has none."""
        frame = self._frame or self._decode(1)
        return np.asarray(frame.getchannel("A")) if frame.has_transparency_data else None

    def colours(self) -> tuple[Pixels, bytes | None]:
        """Decode RGB at full size, and give the ICC profile that it is in. None means sRGB."""
        return self._colours

    @cached_property
    def _colours(self) -> tuple[Pixels, bytes | None]:
        if self._frame and self._frame.size != self._size and self._frame.mode == "RGB":
            # A large JPEG. Its way through Pillow would take longer than decoding it does.
            with _named_failures():
                image = self.open()
                profile = _profile(image)
                if _is_rgb(profile) and (pixels := _jpeg(image, self._source)) is not None:
                    return _upright(pixels, _orientation(image)), profile
        frame = self._decode(None)
        profile = _profile(frame)
        if frame.mode in ("RGB", "RGBA") and _is_rgb(profile):
            return np.asarray(frame if frame.mode == "RGB" else frame.convert("RGB")), profile
        return np.asarray(_to_srgb(frame, profile)), None

    def frame(self) -> Image.Image:
        """Decode the upright first frame at full size, as L, LA, RGB, RGBA or CMYK."""
        return self._decode(None)

    def _decode(self, side: int | None) -> Image.Image:
        """Decode the upright first frame; a JPEG at the smallest scale that covers `side`."""
        if (frame := self._frame) and (
            frame.size == self._size or (side and min(frame.size) >= side)
        ):
            return frame
        with _named_failures():
            image = self.open()
            stored_size = image.size
            if side and image is not self._source:
                image.draft(None, (side, side))
            drafted = image.size != stored_size
            loaded = _load(image, self._source)
            # Read after loading: Pillow turns a TIFF as it loads it, and drops the tag.
            orientation = _orientation(image)
            frame = _eight_bits(loaded)
        width, height = stored_size if drafted else frame.size
        if orientation in _UPRIGHT:
            frame = frame.transpose(_UPRIGHT[orientation])
        self._size = (height, width) if orientation in _SIDEWAYS else (width, height)
        self._frame = frame
        return frame

    def open(self) -> Image.Image:
        """Read the header, and refuse what is not decoded. Pillow's errors pass through."""
        if isinstance(data := self._source, Image.Image):
            return data
        if not data:
            raise UnreadableImageError("empty file")
        suffix = formats.suffix(self._name)
        _refuse_raw(suffix[1:].upper() if suffix in formats.RAW_SUFFIXES else None)
        _refuse_raw(formats.raw_by_signature(data))
        image = Image.open(io.BytesIO(data), formats=formats.DECODERS)
        _refuse_raw(_raw_by_tags(image))
        if image.width * image.height > MAX_PIXELS:
            raise UnreadableImageError(_TOO_MANY_PIXELS)
        return image


def colour_in_profile(colour: tuple[int, int, int], profile: bytes | None) -> tuple[int, ...]:
    """Convert an sRGB colour to the numbers that look the same under this profile."""
    swatch = Image.new("RGB", (1, 1), colour)
    if profile:
        with suppress(ImageCms.PyCMSError):  # Viewers take a damaged profile for sRGB.
            ImageCms.profileToProfile(
                swatch, ImageCms.createProfile("sRGB"), io.BytesIO(profile), inPlace=True
            )
    return tuple(swatch.tobytes())


def _profile(image: Image.Image) -> bytes | None:
    """Return the embedded ICC profile. A damaged TIFF tag may hold a number or text instead."""
    profile = image.info.get("icc_profile")
    return profile if isinstance(profile, bytes) else None


def _is_rgb(profile: bytes | None) -> bool:
    return not profile or profile[16:20] == b"RGB "


def _load(image: Image.Image, source: bytes | Image.Image) -> Image.Image:
    """Decode an opened image."""
    if (pixels := _jpeg(image, source)) is None:
        image.load()
        return image
    loaded = Image.fromarray(pixels[..., 0] if image.mode == "L" else pixels)
    loaded.info = image.info
    return loaded


def _jpeg(image: Image.Image, source: bytes | Image.Image) -> Pixels | None:
    """Decode a grey or RGB JPEG, at the size that the opened image has.

    libjpeg only warns of a damaged scan, and Pillow drops the warning and returns a smeared
    picture. simplejpeg drives the same library, and reports it.
    """
    if isinstance(source, bytes) and image.format in ("JPEG", "MPO") and image.mode in ("L", "RGB"):
        colours = "GRAY" if image.mode == "L" else "RGB"
        size = {"min_width": image.width, "min_height": image.height}
        try:
            return np.asarray(simplejpeg.decode_jpeg(source, colours, strict=True, **size))
        except ValueError as error:
            # Its other complaints are of quirks that cameras have, or ones that Pillow raises too.
            if _DAMAGED_SCAN.search(str(error)):
                raise
    return None


def _upright(pixels: Pixels, orientation: int) -> Pixels:
    if orientation in _SIDEWAYS:
        pixels = cv2.transpose(pixels)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if flip is None else cv2.flip(pixels, flip, pixels)


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, TypeError, ValueError, struct.error):
        return 1  # Viewers ignore damaged EXIF.


def _raw_by_tags(image: Image.Image) -> str | None:
    """Name the kind of camera RAW that a TIFF is, if its first page is only a preview."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return None
    tags, names = image.tag_v2, ExifTags.Base
    if names.DNGVersion in tags:
        return "DNG"
    is_preview = tags.get(names.NewSubfileType) == 1 and names.SubIFDs in tags
    return str(tags[names.Make]).strip() if is_preview and names.Make in tags else None


def _refuse_raw(kind: str | None) -> None:
    if kind:
        raise UnreadableImageError(f"camera RAW: {kind} is not decoded; export it as JPEG or TIFF")


@contextmanager
def _named_failures() -> Iterator[None]:
    """Give a cause to each of the many errors that decoders raise for a bad file."""
    try:
        yield
    except (UnreadableImageError, MemoryError):
        raise
    except UnidentifiedImageError as error:
        raise UnreadableImageError(
            "not a readable image: unknown format or damaged header"
        ) from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnreadableImageError(_TOO_MANY_PIXELS) from error
    except Exception as error:
        raised_here = traceback.extract_tb(error.__traceback__)[-1].filename == __file__
        if raised_here and isinstance(error, LookupError | AttributeError | NameError):
            raise  # A bug of ours is not a bad image.
        detail = " ".join(str(error).split())
        cause = "truncated" if "truncated" in detail.lower() else "corrupt"
        raise UnreadableImageError(f"{cause}: {detail}") from error


def _eight_bits(image: Image.Image) -> Image.Image:
    """Convert an image to L, LA, RGB, RGBA or CMYK."""
    if image.mode.startswith("I") or image.mode == "F":
        values = np.asarray(image, dtype=np.float32)
        peak = float(np.nanmax(values))
        white = 1.0 if image.mode == "F" or peak <= 1 else 65535.0
        scaled = np.nan_to_num(values) * (255 / max(white, peak))
        grey = Image.fromarray(scaled.round().clip(0, 255).astype(np.uint8))
        if (clear := image.info.get("transparency")) is not None:
            grey.putalpha(Image.fromarray(values != clear))
        grey.info["icc_profile"] = image.info.get("icc_profile")
        return grey
    if image.has_transparency_data:
        return image if image.mode in ("LA", "RGBA") else image.convert("RGBA")
    if image.mode in ("L", "RGB", "CMYK"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


def _to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    opaque = image.convert(image.mode[:-1]) if image.mode in ("LA", "RGBA") else image
    if profile and (transform := _srgb_transform(profile, opaque.mode)):
        return transform.apply(opaque)
    return opaque if opaque.mode == "RGB" else opaque.convert("RGB")


@lru_cache(maxsize=16)
def _srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Build a profile's transform to sRGB.

    It is None for one that is damaged or made for another mode: viewers ignore those too.
    """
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
