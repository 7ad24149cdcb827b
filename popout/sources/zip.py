"""Zip files."""

import zipfile
from collections.abc import Iterator
from functools import cached_property

from popout.errors import UnreadableImageError
from popout.sources.base import Container, Member


class Zip(Container):
    suffixes = (".zip",)

    def members(self) -> Iterator[Member]:
        for number, info in enumerate(self._archive.infolist()):
            if not info.is_dir():
                yield Member(info.filename, info.file_size, info.CRC, number)

    def read(self, offset: int, size: int) -> bytes:
        info = self._archive.infolist()[offset]
        if info.flag_bits & 1:
            raise UnreadableImageError("encrypted: unpack the archive with its password first")
        with self._archive.open(info) as member:
            return member.read(size)

    @cached_property
    def _archive(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(self.file)
