"""The merged picture of a Photoshop file, through psd-tools."""

import io
import logging
import struct
import warnings

import numpy as np
from psd_tools import PSDImage
from psd_tools.api.utils import get_transparency_index, has_transparency
from psd_tools.compression import PSDDecompressionWarning
from psd_tools.constants import ColorMode, Resource

from popout.errors import UnreadableImageError
from popout.ops import icc
from popout.ops.colour import Encoding
from popout.ops.decoders.base import Decoder
from popout.ops.raster import CHANNELS, Raster, Space

logging.getLogger("psd_tools").addHandler(logging.NullHandler())
# It would fill what it cannot decompress with black.
warnings.filterwarnings("error", category=PSDDecompressionWarning)

_SPACES: dict[int, Space] = {ColorMode.RGB: "RGB", ColorMode.CMYK: "CMYK", ColorMode.LAB: "LAB"}
_TYPES = {8: "u1", 16: ">u2", 32: ">f4"}


class Psd(Decoder):
    def __init__(self, data: bytes) -> None:
        channels, height, width, depth = struct.unpack_from(">H2IH", data, 12)
        self._data, self.size = data, (width, height)
        self.bytes_per_pixel = 2 * channels * depth / 8 + 4

    def decode(self, side: int | None = None) -> Raster:
        document = PSDImage.open(io.BytesIO(self._data), max_alloc_bytes=2**62)
        if not document.has_preview():
            raise UnreadableImageError(
                "unsupported format: the PSD has no merged picture; "
                'save it with "Maximize Compatibility"'
            )
        profile = document.image_resources.get_data(Resource.ICC_PROFILE)
        if document.color_mode in (ColorMode.BITMAP, ColorMode.INDEXED):
            picture = document.topil(apply_icc=False)
            assert picture is not None
            return Raster(picture, profile=profile)
        space, parts = _SPACES.get(document.color_mode, "L"), document.low_level
        planes = parts.image_data.get_data(parts.header)
        assert isinstance(planes, list)
        wanted = list(range(CHANNELS[space]))
        wanted += [get_transparency_index(document)] if has_transparency(document) else []
        samples = np.stack([np.frombuffer(planes[n], _TYPES[document.depth]) for n in wanted], -1)
        raster = Raster(
            samples.reshape(document.height, document.width, -1),
            space,
            inverted=space == "CMYK",
            matte=None if space == "LAB" else 1,
            profile=profile,
        )
        if document.depth == 32 and not icc.is_linear(profile, space):
            raster.profile, raster.encoding = None, Encoding(transfer=1.0)
        return raster
