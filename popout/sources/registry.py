"""Telling what kind of thing SOURCE is."""

from popout.errors import PopoutError
from popout.sources.base import Source
from popout.sources.columns import Columns
from popout.sources.file import FileSource
from popout.sources.folder import FolderSource
from popout.sources.manifest import ManifestSource
from popout.storage.location import Location, Url, as_file

_SOURCES: tuple[type[Source], ...] = (ManifestSource, FileSource, FolderSource)


def open_source(url: Url, columns: Columns) -> Source:
    """Open SOURCE as the first kind that takes it."""
    place = Location.of(url)
    details = place.details()
    file = as_file(place.name, details) if details and details["type"] != "directory" else None
    for kind in _SOURCES:
        if source := kind.open(place, file, columns):
            return source
    raise PopoutError(f"{place} does not exist.")
