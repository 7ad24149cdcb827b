"""One image, or one container of images."""

import os
from collections.abc import Iterator
from typing import Self

from popout.sources.base import Input, ListingContext, Source
from popout.sources.columns import Columns
from popout.sources.containers import container_type, list_members
from popout.storage.location import File, Location


class FileSource(Source):
    file: File

    @classmethod
    def open(cls, place: Location, file: File | None, columns: Columns) -> Self | None:
        return cls(place.parent.resolved(), columns, file) if file else None

    def inputs(self, context: ListingContext) -> Iterator[Input | None]:
        file, name = self.file, self.name_of(self.file.path)
        if container_type(name):
            yield from list_members(self, [file], context, prefixed=False)
        else:
            yield Input(name, file.size, file.version, os.fsencode(file.path))
