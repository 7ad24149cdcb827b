"""Tar files, plain or compressed."""

import posixpath
import tarfile
import zlib
from collections.abc import Iterator
from functools import cached_property

from popout.ops import formats
from popout.sources.base import Container, Member


class Tar(Container):
    """A member's key is WebDataset's: its name up to the first dot."""

    suffixes = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")

    def members(self) -> Iterator[Member]:
        seen: dict[str, Member] = {}
        for info in self._archive:
            name = info.name.removeprefix("./")
            folder, base = posixpath.split(name)
            key = posixpath.join(folder, base.partition(".")[0])
            if info.islnk() and (target := seen.get(info.linkname)):
                yield target._replace(name=name, key=key)
            elif info.isfile():
                stream = self._archive.extractfile(info)
                assert stream is not None
                head = stream.read(formats.SIGNATURE_BYTES)
                checksum = zlib.crc32(head)
                while block := stream.read(2**20):
                    checksum = zlib.crc32(block, checksum)
                is_image = formats.starts_as_image(head)
                seen[info.name] = Member(name, info.size, checksum, info.offset_data, key, is_image)
                yield seen[info.name]
        # tarfile takes a cut or damaged header for the end. The true end is a block of zeros.
        if self.read(self._archive.offset, tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it ends before its last member")

    def read(self, offset: int, size: int) -> bytes:
        self._archive.fileobj.seek(offset)
        return self._archive.fileobj.read(size)

    @cached_property
    def _archive(self) -> tarfile.TarFile:
        return tarfile.open(fileobj=self.file)
