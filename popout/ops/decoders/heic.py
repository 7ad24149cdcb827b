"""HEIC through pillow-heif, whose libheif applies the clean aperture and the rotation."""

import numpy as np
import pillow_heif

from popout.ops.colour import Encoding
from popout.ops.decoders.base import Decoder
from popout.ops.raster import Raster

pillow_heif.options.DECODE_THREADS = 1


class Heic(Decoder):
    def __init__(self, data: bytes) -> None:
        self._data = data
        file = self._open()
        self.size = file.size
        self.bytes_per_pixel = 6 if file.info["bit_depth"] == 8 else 16

    def decode(self, side: int | None = None) -> Raster:
        file = self._open()
        samples, cicp = np.atleast_3d(np.asarray(file)), file.info.get("nclx_profile")
        raster = Raster(
            samples,
            "L" if samples.shape[2] < 3 else "RGB",
            file.info["bit_depth"] if samples.itemsize > 1 else None,
            matte=0 if file.premultiplied_alpha else None,
            profile=file.info.get("icc_profile"),
        )
        if cicp:
            points = cicp["color_primaries"], cicp["transfer_characteristics"]
            raster.encoding = Encoding.from_cicp(*points)
        return raster

    def _open(self) -> pillow_heif.HeifFile:
        return pillow_heif.open_heif(self._data, convert_hdr_to_8bit=False, hdr_to_16bit=False)
