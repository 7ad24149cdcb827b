"""Cut-outs and crops that a TOML file names. Each is labelled with its name."""

from typing import TYPE_CHECKING, Any, Self

from popout.errors import PopoutError
from popout.outputs.base import EncodedFile, OutputOptions, Row
from popout.outputs.picture import Picture
from popout.outputs.style import Settings, Style

if TYPE_CHECKING:
    from popout.models.prediction import Prediction


class Rendition(Picture):
    kind, folder = "rendition", "renditions"

    @classmethod
    def requested(cls, options: OutputOptions) -> list[Self]:
        return [cls._named(name, given) for name, given in options.renditions.items()]

    @classmethod
    def _named(cls, name: str, given: Settings) -> Self:
        try:
            if given.crop and given.of_cutout:
                raise PopoutError(f"{given.of_cutout[0]} is for cut-outs, and this is a crop.")
            if given.crop:
                return cls.styled(name, Style.of_crop(given))
            if given.crop_size is not None:
                raise PopoutError("crop_size needs crop. A cut-out takes size.")
            return cls.styled(name, *Style.of_cutout(given))
        except PopoutError as error:
            raise PopoutError(
                f"in the rendition [{name}]: {str(error).replace('--', '')}"
            ) from error

    @classmethod
    def columns(cls) -> dict[str, Any]:
        import pyarrow as pa

        item = pa.struct({"name": pa.string(), "file": pa.string()})
        return {"renditions": pa.list_(pa.field("element", item))}

    def render(self, found: "Prediction", row: Row) -> EncodedFile:
        return self._crop(found, aspect) if (aspect := self.style.crop) else self._cutout(found)

    def link(self, row: Row, file: str | None) -> None:
        others = [it for it in row.get("renditions") or [] if it["name"] != self.label]
        own = [{"name": self.label, "file": file}] if file else []
        row["renditions"] = sorted(others + own, key=lambda it: it["name"])
