"""Resumable stages of a training pipeline."""

import contextlib
import dataclasses
import hashlib
import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Concatenate

from popout.errors import PopoutError
from popout.storage.location import File, Location

logger = logging.getLogger(__name__)

FORMAT = 2


@dataclass(frozen=True)
class Stage:
    """A finished stage: the folder of its outputs, and the JSON that its function returned."""

    folder: Location
    result: Any


@dataclass(frozen=True)
class Stages:
    """Runs each stage once for each set of settings and inputs."""

    root: Location
    accepts_format1: Callable[[Location], bool] = lambda folder: True
    """Tells whether a folder is of these settings. Format 1 left their classes out of its name."""

    def run[**Arguments](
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
        folder = self.folder(name, *arguments)
        marker = folder / "_done.json"
        with contextlib.suppress(FileNotFoundError, ValueError):  # It is absent or damaged.
            if (stored := marker.read_json())["format"] > FORMAT:
                raise PopoutError(
                    f"{folder} was written by a newer popout. Upgrade popout to use it."
                )
            logger.debug("%s is already done", folder.name)
            return Stage(folder, stored["result"])
        logger.debug("running %s", folder.name)
        marker.write_json({"format": FORMAT, "result": function(folder, *arguments, **keywords)})
        return Stage(folder, marker.read_json()["result"])

    def folder(self, name: str, *arguments: Any) -> Location:
        """Find the folder of a stage with these arguments. It exists once the stage has begun."""
        folder, older = (self._folder(name, arguments, classes) for classes in (True, False))
        is_older = not folder.exists() and older.exists() and self.accepts_format1(older)
        return older if is_older else folder

    def _folder(self, name: str, arguments: Any, classes: bool) -> Location:
        key = json.dumps(_identity(arguments, classes), sort_keys=True)
        return self.root / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"


def _identity(value: Any, classes: bool) -> Any:
    """Spell an argument as JSON. A class's name is part of it, so to rename one redoes stages."""
    if isinstance(value, Stage):
        return value.folder.name
    if isinstance(value, File):
        return value.path, value.size, value.version
    if isinstance(value, list | tuple):
        return [_identity(item, classes) for item in value]
    if not dataclasses.is_dataclass(value):
        return value
    fields = {name: _identity(item, classes) for name, item in vars(value).items()}
    return fields | {"class": type(value).__name__} if classes else fields
