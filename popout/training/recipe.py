"""The settings of a training run: presets, and TOML files that change them."""

import dataclasses
import tomllib
from dataclasses import dataclass
from typing import Any, cast, get_type_hints

import msgspec

from popout.errors import PopoutError
from popout.models.registry import ModelFolder
from popout.storage.location import Location, Url


@dataclass(frozen=True)
class DataProvenance:
    """What the model's card says of its data."""

    data: str = "the user's own images and masks"
    terms: str = "those of the training data"

    def built_on(self, parent: ModelFolder) -> "DataProvenance":
        """Add the terms of a model whose weights or labels this one learnt from."""
        inherited = parent.config.terms
        if inherited == self.terms or self.terms.endswith(f", {inherited}"):
            return self
        return DataProvenance(self.data, f"{self.terms}; and, from {parent.name}, {inherited}")


def preset_named[Settings](presets: dict[str, Settings], name: str) -> Settings:
    if name not in presets:
        raise PopoutError(f'there is no preset "{name}". Choose from: {", ".join(presets)}.')
    return presets[name]


def apply_overrides[Settings](file: Url | None, recipe: Settings) -> Settings:
    """Replace a recipe's settings with those that a TOML file gives."""
    if file is None:
        return recipe
    try:
        changes = tomllib.loads(Location.of(file).read().decode("utf-8-sig"))
        return cast(Settings, _merged(recipe, changes, "the recipe"))
    except (OSError, ValueError) as error:
        raise PopoutError(f"cannot use {file} as a recipe: {error}") from error


def _merged(settings: Any, changes: dict[str, Any], where: str) -> Any:
    current, types, values = vars(settings), get_type_hints(type(settings)), {}
    for name, value in changes.items():
        if name not in current:
            raise ValueError(f'{where} has no "{name}". It has: {", ".join(current)}')
        if not dataclasses.is_dataclass(current[name]):
            try:
                values[name] = msgspec.convert(value, types[name])
            except msgspec.ValidationError as error:
                raise ValueError(f'"{name}" has the wrong type. {error}') from error
        elif isinstance(value, dict):
            values[name] = _merged(current[name], value, f"[{name}]")
        else:
            raise ValueError(f'"{name}" must be a [table], not {value!r}')
    return dataclasses.replace(settings, **values)
