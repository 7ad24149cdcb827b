"""The settings of a training run: presets, and TOML files that change them."""

import dataclasses
import tomllib
from dataclasses import dataclass
from typing import Any, TypeVar

from popout.errors import PopoutError
from popout.models.registry import ModelFolder
from popout.storage.location import Location, Url

Settings = TypeVar("Settings")


@dataclass(frozen=True)
class DataProvenance:
    """What the model's card says of its data."""

    data: str = "the user's own images and masks"
    terms: str = "those of the training data"

    def built_on(self, parent: ModelFolder) -> "DataProvenance":
        """A model that holds another's weights is under that one's terms too."""
        inherited = parent.description["recipe"]["card"]["terms"]
        if inherited == self.terms:
            return self
        return DataProvenance(self.data, f"{self.terms}; and, from {parent.name}, {inherited}")


def preset_named(presets: dict[str, Settings], name: str) -> Settings:
    if name not in presets:
        raise PopoutError(f'there is no preset "{name}". Choose from: {", ".join(presets)}.')
    return presets[name]


def apply_overrides(file: Url | None, recipe: Settings) -> Settings:
    """The recipe, with whatever the file sets in its place."""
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
    kinds = {
        bool: "true or false",
        int: "a whole number",
        float: "a number",
        str: "text in quotes",
        tuple: "a [list]",
    }
    raise ValueError(f'"{name}" must be {kinds.get(type(default), "a [table]")}, not {value!r}')
