"""The objects on a transparent or coloured background."""

from typing import TYPE_CHECKING, Self

from popout.errors import PopoutError
from popout.outputs.base import EncodedFile, Output, OutputOptions, Row

if TYPE_CHECKING:
    from popout.models.prediction import Prediction


class Cutout(Output):
    """The variant is the background's colour, if there is one."""

    kind, folder, needs_pixels = "cutout", "cutouts", True

    @classmethod
    def requested(cls, options: OutputOptions) -> list[Self]:
        if options.background is None:
            return super().requested(options)
        if cls.kind not in options.write:
            raise PopoutError("--background needs --write cutout.")
        return [cls(variant=_hex_colour(options.background))]

    def render(self, found: "Prediction", row: Row) -> EncodedFile:
        return EncodedFile(".png", found.cutout_png(self.variant or None))


def _hex_colour(text: str) -> str:
    from PIL import ImageColor

    try:
        return "#" + bytes(ImageColor.getcolor(text, "RGBA")).hex()
    except ValueError as error:
        raise PopoutError(
            f'--background takes a CSS colour, such as white or "#ffcc00". It got "{text}".'
        ) from error
