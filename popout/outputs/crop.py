"""Crops, as windows in the row and as pictures. Each is labelled with its aspect ratio."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from popout.errors import PopoutError
from popout.outputs.base import EncodedFile, Output, OutputOptions, Row
from popout.outputs.picture import Picture
from popout.outputs.style import Style

if TYPE_CHECKING:
    from popout.models.prediction import Prediction


class CropWindow(Output):
    kind = "box"

    @classmethod
    def requested(cls, options: OutputOptions) -> list[Self]:
        return [cls(aspect) for aspect in options.aspects]

    @classmethod
    def columns(cls) -> dict[str, Any]:
        import pyarrow as pa

        corners = dict.fromkeys(("x0", "y0", "x1", "y1"), pa.int32())
        verdict = {"kept": pa.float32(), "cuts_face": pa.bool_()}
        crop = pa.struct({"aspect": pa.string(), **corners, "file": pa.string(), **verdict})
        return {"crops": pa.list_(pa.field("element", crop))}

    def render(self, found: "Prediction", row: Row) -> None:
        window, kept, cuts_face = found.judged_crop(self.label)
        crop = {"aspect": self.label, **window._asdict(), "kept": kept, "cuts_face": cuts_face}
        row["crops"] = [*row.get("crops", []), crop]

    @staticmethod
    def as_stored(crops: list[Row], stored: list[Row], remade: Iterable[Output]) -> list[Row]:
        """Keep each stored window whose file stays. A newer release may place it elsewhere."""
        moved = {output.label for output in remade if isinstance(output, Crop)}
        kept = {crop["aspect"]: crop for crop in stored if crop["aspect"] not in moved}
        return [kept.get(crop["aspect"], crop) for crop in crops]


class Crop(Picture):
    kind, folder = "crop", "crops"

    @classmethod
    def requested(cls, options: OutputOptions) -> list[Self]:
        if cls.kind not in options.write:
            if options.settings.crop_size is not None:
                raise PopoutError("--crop-size needs --write crop.")
            return []
        if not options.aspects:
            raise PopoutError("--write crop needs a shape, such as --crop 1:1.")
        return [cls.styled(aspect, Style.of_crop(options.settings)) for aspect in options.aspects]

    @classmethod
    def columns(cls) -> dict[str, Any]:
        return {}

    def render(self, found: "Prediction", row: Row) -> EncodedFile:
        return self._crop(found, self.label)

    def link(self, row: Row, file: str | None) -> None:
        row["crops"] = [
            crop | {"file": file} if crop["aspect"] == self.label else crop for crop in row["crops"]
        ]
