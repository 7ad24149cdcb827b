"""What the outputs that are pictures share: a style, an encoder, and names from a template."""

import functools
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import msgspec
import numpy as np

from popout.outputs.base import EncodedFile, Output
from popout.outputs.style import BLUR, FORMATS, Style

if TYPE_CHECKING:
    from popout.models.prediction import Prediction
    from popout.ops.arrays import Pixels
    from popout.ops.photo import Photo

_NOT_IN_A_NAME = re.compile(r'[\x00-\x1f\x7f\\<>:"|?*]|(?<![^/])\.|[. ](?=/)')


@dataclass(frozen=True)
class Picture(Output):
    """A cut-out or a crop. The variant spells its style."""

    suffixes = tuple(f".{kind}" for kind in FORMATS)
    needs_pixels = True

    backdrop: bytes | None = field(default=None, compare=False, repr=False)
    """The file that the style's background names by its checksum."""

    @classmethod
    def styled(cls, label: str, style: Style, backdrop: bytes | None = None) -> Self:
        """Make the output. A lone colour or size is spelled as itself, and the rest as JSON."""
        if style == Style(background=style.background) and (style.background or "#")[0] == "#":
            variant = style.background or ""
        elif style == Style(size=style.size):
            variant = str(style.size)
        else:
            variant = msgspec.json.encode(style).decode()
        return cls(label, variant, backdrop)

    @property
    def style(self) -> Style:
        return _parse_style(self.variant)

    @property
    def has_template(self) -> bool:
        return self.style.name is not None

    @property
    def pixels(self) -> int:
        width, height = self.style.canvas or (self.style.size or 0,) * 2
        return width * height

    def templated_name(self, path: str, key: str | None) -> str | None:
        """Fill in the template, without a suffix. It gives None for want of a key or of room."""
        if not (template := self.style.name) or ("{key}" in template and not key):
            return None
        whole = posixpath.splitext(path.partition("?")[0] if "://" in path else path)[0]
        fields = {"key": (key or "").replace("/", "_"), "stem": posixpath.basename(whole)}
        name = _NOT_IN_A_NAME.sub("_", template.format(path=whole, **fields))
        steps = list(filter(None, name.split("/")))
        if not steps or len(name.encode()) > 800 or max(len(it.encode()) for it in steps) > 245:
            return None
        return "/".join([self.own_folder, *steps])

    def file_names(
        self, path: str, suffix: str, hashed: bool = False, key: str | None = None
    ) -> Iterator[str]:
        if name := self.templated_name(path, key):
            yield name + suffix
        yield from super().file_names(path, suffix, hashed or self.has_template)

    @classmethod
    def has_own_form(cls, data: bytes) -> bool:
        from popout.ops.encoding import is_own_picture

        return is_own_picture(data)

    def _cutout(self, found: "Prediction") -> EncodedFile:
        from popout.ops.framing import Frame

        style = self.style
        frame = Frame(style.trim, style.size, style.canvas, style.fill)
        backdrop = _decoded(self.backdrop) if self.backdrop else style.background
        pixels, profile = found.composed(frame, backdrop, is_blurred=backdrop == BLUR)
        return self._encoded(found, pixels, profile, style.format or "png")

    def _crop(self, found: "Prediction", aspect: str) -> EncodedFile:
        from popout.ops.encoding import LONGEST

        crop = found.cropped(aspect, self.style.size)
        usual = "jpg" if crop.mode == "RGB" and max(crop.size) <= LONGEST["jpg"] else "png"
        kind = self.style.format or usual
        return self._encoded(found, np.asarray(crop), crop.info["icc_profile"], kind)

    def _encoded(
        self, found: "Prediction", pixels: "Pixels", profile: bytes | None, kind: str
    ) -> EncodedFile:
        from popout.ops.encoding import encode
        from popout.ops.matting import on_white

        pixels = on_white(pixels) if kind == "jpg" and pixels.shape[2] == 4 else pixels
        credits = found.credits if self.style.credits else {}
        return EncodedFile(f".{kind}", encode(pixels, profile, kind, self.style.quality, credits))


@functools.lru_cache(256)
def _parse_style(variant: str) -> Style:
    if variant.startswith("{"):
        return msgspec.json.decode(variant, type=Style)
    return Style(size=int(variant)) if variant.isdigit() else Style(background=variant or None)


@functools.lru_cache(4)
def _decoded(file: bytes) -> "Photo":
    from popout.ops.photo import Photo

    return Photo(file)
