"""The settings of a cut-out's or a crop's file, as options and TOML files give them."""

import hashlib
import re
import string
import tomllib
from typing import TYPE_CHECKING, Any, Self

import msgspec

from popout.errors import PopoutError, UnreadableImageError
from popout.ops.aspect import parse_aspect

if TYPE_CHECKING:
    from popout.storage.location import Url

FORMATS = ("png", "jpg", "webp", "avif")
BLUR, PICTURE = "blur", "picture:"
NAME_FIELDS = ("key", "stem", "path")

_MAX_SIDE = 16383
_CUTOUT_ONLY = ("background", "trim", "canvas", "fill", "size")


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What the user wrote. Each is the option of `popout run` that has its name."""

    background: str | None = None
    trim: bool = False
    canvas: str | int | None = None
    fill: str | float | None = None
    size: int | None = None
    crop: str | None = None
    crop_size: int | None = None
    format: str | None = None
    quality: int | None = None
    name: str | None = None
    credits: bool = False

    @property
    def of_cutout(self) -> list[str]:
        """The given settings that only a cut-out has."""
        return [name for name in _CUTOUT_ONLY if getattr(self, name) not in (None, False)]


class Style(msgspec.Struct, frozen=True, omit_defaults=True):
    """Checked settings, with one spelling for each meaning."""

    background: str | None = None
    """A colour as #rrggbbaa, `BLUR`, or `PICTURE` and a file's checksum."""
    trim: bool = False
    canvas: tuple[int, int] | None = None
    fill: float = 0.85
    size: int | None = None
    crop: str | None = None
    format: str | None = None
    quality: int | None = None
    name: str | None = None
    credits: bool = False

    @classmethod
    def of_file(cls, given: Settings) -> Self:
        """Check the settings that cut-outs and crops share."""
        kind = given.format and given.format.lower().lstrip(".").replace("jpeg", "jpg")
        if kind is not None and kind not in FORMATS:
            raise PopoutError(f'--format is one of {", ".join(FORMATS)}. It got "{given.format}".')
        if given.quality is not None and not (1 <= given.quality <= 100 and kind != "png"):
            raise PopoutError("--quality is from 1 to 100, for jpg, webp or avif.")
        name = given.name if given.name is None else _template(given.name)
        return cls(format=kind, quality=given.quality, name=name, credits=given.credits)

    @classmethod
    def of_crop(cls, given: Settings) -> Self:
        if given.crop_size is not None and not 1 <= given.crop_size <= _MAX_SIDE + 1:
            raise PopoutError(f"--crop-size is from 1 to {_MAX_SIDE + 1}.")
        aspect = given.crop and parse_aspect(given.crop)[0]
        return msgspec.structs.replace(cls.of_file(given), size=given.crop_size, crop=aspect)

    @classmethod
    def of_cutout(cls, given: Settings) -> tuple[Self, bytes | None]:
        """Check a cut-out's settings. Also returns the file of its background, if that is one."""
        style = cls.of_file(given)
        if given.quality and not style.format:
            raise PopoutError("--quality needs --format jpg, webp or avif for cut-outs.")
        if given.canvas is None and given.fill is not None:
            raise PopoutError("--fill needs --canvas, such as --canvas 2000x2000.")
        if given.canvas is not None and (given.trim or given.size is not None):
            raise PopoutError("--canvas trims and scales by itself. Leave out --trim and --size.")
        if given.size is not None and not 1 <= given.size <= _MAX_SIDE:
            raise PopoutError(f"--size is from 1 to {_MAX_SIDE}.")
        background, picture = _background(given.background)
        frame: dict[str, Any] = {"trim": given.trim, "size": given.size}
        if given.canvas is not None:
            frame["canvas"] = _canvas(str(given.canvas))
        if given.fill is not None:
            frame["fill"] = _fill(str(given.fill))
        kind = None if style.format == "png" else style.format
        return msgspec.structs.replace(style, background=background, format=kind, **frame), picture

    @property
    def picture(self) -> str | None:
        """The checksum of the background's file, if it is one."""
        is_picture = self.background and self.background.startswith(PICTURE)
        return self.background.removeprefix(PICTURE) if self.background and is_picture else None


def read_renditions(file: "Url") -> dict[str, Settings]:
    """Read a TOML file with a table of settings for each rendition."""
    from popout.storage.location import Location, storage_errors

    place = Location.of(file)
    try:
        with storage_errors(f"read {place}"):
            tables = tomllib.loads(place.read().decode("utf-8-sig"))
        if not tables or not all(isinstance(table, dict) for table in tables.values()):
            raise ValueError("it must hold a [table] of settings for each rendition, and no more")
        if len({name.lower() for name in tables}) < len(tables):
            raise ValueError("the names of two renditions differ only in case")
        return {name: _rendition(name, table, place.parent) for name, table in tables.items()}
    except ValueError as error:
        raise PopoutError(f"cannot use {place}: {error}") from error


def _rendition(name: str, table: dict[str, Any], folder: Any) -> Settings:
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,59}", name, re.ASCII):
        raise ValueError(f'"{name}" names a folder, so it may have only letters, digits, - and _')
    try:
        given = msgspec.convert({k.replace("-", "_"): v for k, v in table.items()}, Settings)
    except msgspec.ValidationError as error:
        known = ", ".join(Settings.__struct_fields__)
        raise ValueError(f"in [{name}]: {error}. The settings are {known}") from error
    text = given.background
    if text and not (_colour(text) or text.lower() == BLUR or re.match(r"[/~]|\w+://", text)):
        return msgspec.structs.replace(given, background=str(folder / text))
    return given


def _template(text: str) -> str:
    try:
        parts = list(string.Formatter().parse(text))
    except ValueError:
        parts = []
    fields = [part[1:] for part in parts if part[1] is not None]
    if not fields or any(it[0] not in NAME_FIELDS or it[1] or it[2] for it in fields):
        raise PopoutError(f'--name is text with {{key}}, {{stem}} or {{path}}. It got "{text}".')
    if text.startswith("/") or ".." in text.split("/"):
        raise PopoutError("--name cannot lead out of its folder.")
    return re.sub(r"\.(png|jpe?g|webp|avif)$", "", text, flags=re.IGNORECASE)


def _canvas(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"\s*(\d{1,6})(?:\s*[x\u00d7]\s*(\d{1,6}))?\s*", text.lower()):
        width, height = int(match[1]), int(match[2] or match[1])
        if min(width, height) >= 1 and max(width, height) <= _MAX_SIDE:
            return width, height
    raise PopoutError(f'--canvas is WIDTHxHEIGHT, from 1 to {_MAX_SIDE} each. It got "{text}".')


def _fill(text: str) -> float:
    if match := re.fullmatch(r"\s*(\d*\.?\d+)\s*(%?)\s*", text):
        share = float(match[1]) / (100 if match[2] or float(match[1]) > 1 else 1)
        if 0.01 <= share <= 1:
            return round(share, 4)
    raise PopoutError(f'--fill is a share from 1% to 100%. It got "{text}".')


def _colour(text: str) -> str | None:
    from PIL import ImageColor

    try:
        return "#" + bytes(ImageColor.getcolor(text, "RGBA")).hex()
    except ValueError:
        return None


def _background(text: str | None) -> tuple[str | None, bytes | None]:
    if text is None or text.lower() == BLUR:
        return text and BLUR, None
    if colour := _colour(text):
        return colour, None
    from popout.ops.photo import Photo
    from popout.storage.location import Location, storage_errors

    with storage_errors(f"read {text}"):
        if not (text and (details := Location.of(text).details()) and details["type"] == "file"):
            raise PopoutError(
                '--background takes a CSS colour, such as white or "#ffcc00", or blur, or a '
                f'picture\'s file. It got "{text}".'
            )
        data = Location.of(text).read()
    try:
        Photo(data).preview(64)
    except UnreadableImageError as error:
        raise PopoutError(f"cannot use {Location.of(text)} as a background: {error}") from error
    return PICTURE + hashlib.sha256(data).hexdigest()[:32], data
