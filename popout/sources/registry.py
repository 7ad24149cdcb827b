"""Telling what kind of thing SOURCE is."""

from typing import Any

from popout.errors import PopoutError
from popout.sources.base import Source
from popout.sources.columns import Columns
from popout.sources.file import FileSource
from popout.sources.folder import FolderSource
from popout.sources.manifest import ManifestSource
from popout.storage.location import Location, as_file

_SOURCES: tuple[type[Source], ...] = (ManifestSource, FileSource, FolderSource)


def open_source(place: Location, details: dict[str, Any] | None, columns: Columns) -> Source:
    """Open SOURCE, whose `Location.details` these are, as the first kind that takes it."""
    file = as_file(place.name, details) if details and details["type"] != "directory" else None
    for kind in _SOURCES:
        if source := kind.open(place, file, columns):
            return source
    raise PopoutError(f"{place} does not exist.")
