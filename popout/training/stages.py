"""Resumable stages of a training pipeline."""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec

from popout.errors import PopoutError
from popout.storage.location import Location

FORMAT = 1
Arguments = ParamSpec("Arguments")


@dataclass(frozen=True)
class Stage:
    """A finished stage: the folder of its outputs, and the JSON that its function returned."""

    folder: Location
    result: Any


@dataclass(frozen=True)
class Stages:
    """Runs each stage once for each set of settings and inputs."""

    root: Location

    def run(
        self,
        name: str,
        function: Callable[Concatenate[Location, Arguments], Any],
        /,
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Stage:
        """Call `function(folder, ...)`, unless it has already finished with these arguments.

        The positional arguments name the folder; keywords are for what cannot change the outputs.
        A function that was cut off is called again on the same folder, and may keep its shards.
        """
        key = hashlib.sha256(json.dumps(arguments, default=_identity, sort_keys=True).encode())
        folder = self.root / f"{name}-{key.hexdigest()[:16]}"
        marker = folder / "_done.json"
        if not marker.exists():
            marker.write_json(
                {"format": FORMAT, "result": function(folder, *arguments, **keywords)}
            )
        stored = marker.read_json()
        if stored["format"] > FORMAT:
            raise PopoutError(f"{folder} was written by a newer popout. Upgrade popout to use it.")
        return Stage(folder, stored["result"])


def _identity(value: Any) -> Any:
    if isinstance(value, Stage):
        return value.folder.name
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
