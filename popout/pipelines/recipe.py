"""The settings of `popout train net`: presets, and TOML files that change them."""

import dataclasses
import tomllib
from dataclasses import dataclass, field
from typing import Any, TypeVar

from popout.errors import PopoutError
from popout.ops.net.settings import Architecture, Schedule
from popout.pipelines.samples import Split
from popout.runtime.storage import Location, Url

Settings = TypeVar("Settings")


@dataclass(frozen=True)
class Credit:
    """What the model's card says of its data."""

    data: str = "the user's own images and masks"
    terms: str = "those of the training data"


@dataclass(frozen=True)
class Recipe:
    network: Architecture = field(default_factory=Architecture)
    training: Schedule = field(default_factory=Schedule)
    data: Split = field(default_factory=Split)
    card: Credit = field(default_factory=Credit)


PRESETS = {
    "tuned": Recipe(),
    "frozen": Recipe(training=Schedule(tuned_blocks=0, epochs=6)),
    "finetune": Recipe(training=Schedule(epochs=5, batch=8, decoder_rate=2e-4, trunk_rate=3e-5)),
    "quick": Recipe(
        Architecture(size=96, taps=(1, 2), width=64),
        Schedule(epochs=2, batch=4, tuned_blocks=1),
        Split(validation=8),
    ),
}


def load_recipe(
    preset: str, file: Url | None = None, network: Architecture | None = None
) -> Recipe:
    """A preset, on another `network` if one is given, with whatever the file sets in its place."""
    if preset not in PRESETS:
        raise PopoutError(f'there is no preset "{preset}". Choose from: {", ".join(PRESETS)}.')
    recipe = dataclasses.replace(PRESETS[preset], network=network or PRESETS[preset].network)
    if file is None:
        return recipe
    try:
        changes = tomllib.loads(Location.of(file).read().decode("utf-8-sig"))
        return _changed(recipe, changes, "the recipe")
    except (OSError, ValueError) as error:
        raise PopoutError(f"cannot use {file} as a recipe: {error}") from error


def _changed(settings: Settings, changes: dict[str, Any], where: str) -> Settings:
    current = vars(settings)
    values: dict[str, Any] = {}
    for name, value in changes.items():
        if name not in current:
            raise ValueError(f'{where} has no "{name}". It has: {", ".join(current)}')
        default = current[name]
        if dataclasses.is_dataclass(default) and isinstance(value, dict):
            values[name] = _changed(default, value, f"[{name}]")
        elif isinstance(default, tuple) and isinstance(value, list):
            values[name] = tuple(_like(default[0] if default else "", item, name) for item in value)
        else:
            values[name] = _like(default, value, name)
    return dataclasses.replace(settings, **values)  # type: ignore[type-var]


def _like(default: Any, value: Any, name: str) -> Any:
    if type(value) is type(default) or (type(default) is float and type(value) is int):
        return type(default)(value)
    kinds = {int: "a whole number", float: "a number", str: "text in quotes", tuple: "a [list]"}
    raise ValueError(f'"{name}" must be {kinds.get(type(default), "a [table]")}, not {value!r}')
