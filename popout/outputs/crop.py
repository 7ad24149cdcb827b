"""Crops, as windows in the row and as pictures. Each is labelled with its aspect ratio."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from popout.errors import PopoutError
from popout.ops.png import encode_png, is_own_png
from popout.outputs.base import EncodedFile, Output, OutputOptions, Row

if TYPE_CHECKING:
    from popout.models.prediction import Prediction

_MAX_SIZE = 16384
_MAX_JPEG_SIDE = 65500


class CropWindow(Output):
    kind = "box"

    @classmethod
    def requested(cls, options: OutputOptions) -> list[Self]:
        return [cls(aspect) for aspect in options.aspects]

    @classmethod
    def columns(cls) -> dict[str, Any]:
        import pyarrow as pa

        corners = dict.fromkeys(("x0", "y0", "x1", "y1"), pa.int32())
        crop = pa.struct({"aspect": pa.string(), **corners, "file": pa.string()})
        return {"crops": pa.list_(pa.field("element", crop))}

    def render(self, found: "Prediction", row: Row) -> None:
        window = {"aspect": self.label, **found.crop(self.label)._asdict()}
        row["crops"] = [*row.get("crops", []), window]


class Crop(Output):
    """The variant is the longer side, if the crop is scaled."""

    kind, folder, suffixes, needs_pixels = "crop", "crops", (".jpg", ".png"), True

    @classmethod
    def requested(cls, options: OutputOptions) -> list[Self]:
        wanted, size = cls.kind in options.write, options.crop_size
        if wanted and not options.aspects:
            raise PopoutError("--write crop needs a shape, such as --crop 1:1.")
        if size is not None and not (wanted and 1 <= size <= _MAX_SIZE):
            raise PopoutError(f"--crop-size needs --write crop, and a size from 1 to {_MAX_SIZE}.")
        return [cls(aspect, str(size or "")) for aspect in options.aspects if wanted]

    @classmethod
    def columns(cls) -> dict[str, Any]:
        return {}

    def render(self, found: "Prediction", row: Row) -> EncodedFile:
        from popout.ops.image import encode_jpeg

        crop = found.cropped(self.label, int(self.variant) if self.variant else None)
        if crop.mode == "RGB" and max(crop.size) <= _MAX_JPEG_SIDE:
            return EncodedFile(".jpg", encode_jpeg(crop))
        return EncodedFile(".png", encode_png(np.asarray(crop), crop.info["icc_profile"]))

    def link(self, row: Row, file: str | None) -> None:
        row["crops"] = [
            crop | {"file": file} if crop["aspect"] == self.label else crop for crop in row["crops"]
        ]

    @classmethod
    def has_own_form(cls, data: bytes) -> bool:
        from popout.ops.image import is_own_jpeg

        return is_own_png(data) or is_own_jpeg(data)
