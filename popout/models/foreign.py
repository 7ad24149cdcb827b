"""Another project's network, from an ONNX file and perhaps a TOML file beside it."""

import dataclasses
import tomllib
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from popout.errors import PopoutError
from popout.models.config import ModelConfig, identify

if TYPE_CHECKING:
    from popout.storage.location import Location

_MAX_SIDE = 8192


@dataclasses.dataclass(frozen=True)
class Interface:
    """How a network takes an image and gives its map. What is None is read from the graph."""

    mean: tuple[float, float, float] | None = None
    std: tuple[float, float, float] | None = None
    """The network gets (levels / 255 - mean) / std."""
    size: tuple[int, int] | int | None = None
    """Width and height, if the graph leaves them open."""
    channels: Literal["rgb", "bgr"] = "rgb"
    output: str | None = None
    """The name of the map. By default the first output."""
    logits: bool | None = None
    """Whether the map still needs a sigmoid. By default it does, unless the graph ends in one."""

    def __post_init__(self) -> None:
        if (self.mean is None) != (self.std is None):
            raise ValueError("mean and std go together")
        if self.std and min(self.std) <= 0:
            raise ValueError("std must be above zero")
        sides = [self.size] if isinstance(self.size, int) else self.size or []
        if not all(1 <= side <= _MAX_SIDE for side in sides):
            raise ValueError(f"size must be from 1 to {_MAX_SIDE}")


def describe(file: "Location") -> ModelConfig:
    """Make the description that a model folder would have. The settings are part of its hash."""
    settings = dataclasses.asdict(_read_interface(file.parent / f"{file.name[:-5]}.toml"))
    fields = identify("onnx", {file.name: file.read()}, settings)
    # The file's name is left out of the hash, so that a run goes on after it is renamed.
    fields["sha256"] = identify("onnx", {}, [*fields["files"].values(), settings])["sha256"]
    recipe = {"interface": settings, "card": {"terms": "those of its makers"}}
    return ModelConfig("onnx", fields["sha256"], fields["files"], recipe)


def _read_interface(file: "Location") -> Interface:
    if not file.exists():
        return Interface()
    try:
        given: dict[str, Any] = tomllib.loads(file.read().decode("utf-8-sig"))
        known = [field.name for field in dataclasses.fields(Interface)]
        if unknown := sorted(given.keys() - known):
            raise ValueError(f'it has no setting "{unknown[0]}", only {", ".join(known)}')
        return msgspec.convert(given, Interface)
    except ValueError as error:
        raise PopoutError(f"cannot use {file}: {error}") from error
