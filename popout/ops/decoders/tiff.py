"""TIFF through tifffile and imagecodecs."""

import io
import logging
import math

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from popout.errors import UnreadableImageError
from popout.ops.arrays import Array
from popout.ops.decoders.base import DAMAGED_HEADER, TRUNCATED, Decoder, format_refusal, raw_refusal
from popout.ops.raster import CHANNELS, Raster, Space, strips

logging.getLogger("tifffile").addHandler(logging.NullHandler())

_SPACES: dict[int, Space] = {
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.PALETTE: "L",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.YCBCR: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.CIELAB: "LAB",
    PHOTOMETRIC.ICCLAB: "LAB",
}
_MAX_CHANNELS = 64
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG)


class Tiff(Decoder):
    def __init__(self, data: bytes) -> None:
        if not (pages := tifffile.TiffFile(io.BytesIO(data)).pages):
            raise UnreadableImageError("truncated: the file ends before its list of contents")
        self._page = page = pages.first
        self._length, tags = len(data), page.tags
        if "DNGVersion" in tags:
            raise raw_refusal("DNG")
        if page.is_reduced and "SubIFDs" in tags and "Make" in tags:  # Only a preview comes first.
            raise raw_refusal(str(tags.valueof("Make")).strip())
        if page.photometric not in _SPACES:
            raise format_refusal(f"TIFF in {getattr(page.photometric, 'name', 'unknown')} colour")
        self._space = _SPACES[page.photometric]
        if page.dtype is None or page.samplesperpixel < CHANNELS[self._space]:
            raise UnreadableImageError(DAMAGED_HEADER)
        if page.samplesperpixel * page.imagedepth > _MAX_CHANNELS:
            raise format_refusal(f"TIFF with over {_MAX_CHANNELS} channels")
        self.size = page.imagewidth, page.imagelength
        stored = page.samplesperpixel * page.imagedepth * page.dtype.itemsize
        self.bytes_per_pixel = stored + 4

    def decode(self, side: int | None = None) -> Raster:
        page, space = self._page, self._space
        extents = zip(page.dataoffsets, page.databytecounts, strict=False)
        # Without compression the lengths are often wrong, and the pixels show what is missing.
        if page.compression != COMPRESSION.NONE and (
            len(page.dataoffsets) < math.prod(page.chunked)
            or any(start + length > self._length for start, length in extents)
        ):
            raise UnreadableImageError(TRUNCATED)
        # Axes: separate planes, depth, rows, columns, interleaved samples.
        stored = page.asarray(squeeze=False, maxworkers=1, buffersize=2**24)[:, 0]
        samples = stored[0] if len(stored) == 1 else stored[..., 0].transpose(1, 2, 0)
        samples = samples.view(np.uint8) if samples.itemsize == 1 else samples
        extra = page.extrasamples[0] if page.extrasamples else None
        # Writers leave the tag out for alpha. With it, "unspecified" is a spot colour or the like.
        has_alpha = extra != EXTRASAMPLE.UNSPECIFIED and (extra is not None or space == "RGB")
        profile, orientation = page.iccprofile, page.tags.valueof("Orientation")
        raster = Raster(
            samples[..., : CHANNELS[space] + has_alpha],
            space,
            self._bits(samples),
            inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
            matte=0 if extra == EXTRASAMPLE.ASSOCALPHA and space != "LAB" else None,
            profile=profile if isinstance(profile, bytes) else None,
            orientation=orientation if isinstance(orientation, int) else 1,
        )
        if page.photometric == PHOTOMETRIC.PALETTE:
            raster.pixels, raster.space = _with_palette(samples, page.colormap, has_alpha), "RGB"
            raster.bits = None
        elif page.photometric == PHOTOMETRIC.CIELAB and samples.dtype.kind == "u":
            samples[..., 1:3] ^= 1 << (page.bitspersample - 1)  # They are signed.
        elif page.photometric == PHOTOMETRIC.YCBCR and not (
            page.compression in _JPEG and len(stored) == 1
        ):
            _ycbcr_to_rgb(samples)
        return raster

    def _bits(self, samples: Array) -> int | None:
        bits = self._page.bitspersample
        return bits if samples.dtype.kind == "u" and isinstance(bits, int) and bits <= 16 else None


def _with_palette(samples: Array, palette: Array | None, has_alpha: bool) -> Image.Image | Array:
    if palette is None:
        raise UnreadableImageError(DAMAGED_HEADER)
    colours = (palette.T >> 8 if palette.max() > 255 else palette.T).astype(np.uint8)
    if samples.itemsize > 1:
        return colours.take(samples[..., 0], axis=0)
    image = Image.fromarray(samples[..., :2] if has_alpha else samples[..., 0])
    image.putpalette(colours.tobytes())
    return image


def _ycbcr_to_rgb(samples: Array) -> None:
    """Convert in place."""
    height, width = samples.shape[:2]
    for top, bottom in strips(width, height):
        strip = samples[top:bottom, :, :3]
        strip[:] = Image.frombytes("YCbCr", (width, len(strip)), strip.tobytes()).convert("RGB")
