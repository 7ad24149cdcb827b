"""The objects, on nothing or on a new background."""

from typing import TYPE_CHECKING, Self

from popout.errors import PopoutError
from popout.outputs.base import EncodedFile, OutputOptions, Row
from popout.outputs.picture import Picture
from popout.outputs.style import Style

if TYPE_CHECKING:
    from popout.models.prediction import Prediction


class Cutout(Picture):
    kind, folder = "cutout", "cutouts"

    @classmethod
    def requested(cls, options: OutputOptions) -> list[Self]:
        if cls.kind in options.write:
            return [cls.styled("", *Style.of_cutout(options.settings))]
        if given := options.settings.of_cutout:
            raise PopoutError(f"--{given[0]} needs --write cutout.")
        return []

    def render(self, found: "Prediction", row: Row) -> EncodedFile:
        return self._cutout(found)
