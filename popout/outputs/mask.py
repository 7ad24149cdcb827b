"""The mask, as a file or in the row."""

from typing import TYPE_CHECKING, Any, Self

from popout.ops.png import encode_png
from popout.outputs.base import EncodedFile, Output, OutputOptions, Row

if TYPE_CHECKING:
    from popout.models.prediction import Prediction


class Mask(Output):
    kind, folder = "mask", "masks"

    @classmethod
    def requested(cls, options: OutputOptions) -> list[Self]:
        return [] if options.masks_in_rows else super().requested(options)

    def render(self, found: "Prediction", row: Row) -> EncodedFile:
        return EncodedFile(".png", encode_png(found.mask))


class MaskInRow(Output):
    kind = "mask_png"

    @classmethod
    def requested(cls, options: OutputOptions) -> list[Self]:
        return [cls()] if options.masks_in_rows else []

    @classmethod
    def columns(cls) -> dict[str, Any]:
        return {cls.kind: "binary"}

    def render(self, found: "Prediction", row: Row) -> None:
        row[self.kind] = encode_png(found.mask)
