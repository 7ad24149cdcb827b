"""Files that hold many images: tar, zip, and Parquet with image bytes."""

import bisect
import gzip
import itertools
import lzma
import posixpath
import tarfile
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from popout.errors import UnreadableImageError
from popout.ops import formats
from popout.sources.columns import BYTES_NAMES, Columns


class Member(NamedTuple):
    name: str
    size: int
    checksum: int
    """The CRC-32 of its bytes. Times in archives are often zero, and Parquet has none."""
    offset: int
    key: str | None = None
    is_image: bool | None = None
    """None when only its name could tell without reading it."""


class Container(ABC):
    def __init__(self, file: IO[bytes], name: str, columns: Columns) -> None:
        self.file, self.name, self.columns = file, name, columns

    @abstractmethod
    def members(self) -> Iterator[Member]: ...

    @abstractmethod
    def read(self, offset: int, size: int) -> bytes:
        """A member's bytes. Reading is fastest in the order of `members`."""


class Tar(Container):
    """Plain or compressed. The key is WebDataset's: the name up to its first dot."""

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
                is_image = formats.suffix(
                    name
                ) in formats.IMAGE_SUFFIXES or formats.starts_as_image(head)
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


class Zip(Container):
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


class Parquet(Container):
    """A binary column, as img2dataset writes it, or Hugging Face's struct of `bytes` and `path`."""

    _cursor: tuple[int, Iterator[bytes | None]] | None = None

    @cached_property
    def image_column(self) -> str | None:
        binary = [field.name for field in self._table.schema_arrow if _holds_bytes(field.type)]
        return self.columns.image_among(binary, BYTES_NAMES, self.name)

    def members(self) -> Iterator[Member]:
        if self.image_column is None:
            return
        key_column = self.columns.key_among(self._table.schema_arrow.names, self.name)
        batches = self._table.iter_batches(
            32, columns=[self.image_column, *filter(None, [key_column])]
        )
        for number, row in enumerate(row for batch in batches for row in batch.to_pylist()):
            cell = row[self.image_column]
            data, name = (
                (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, None)
            )
            key = None if row.get(key_column) is None else str(row[key_column])
            yield Member(
                name or key or str(number),
                len(data or b""),
                zlib.crc32(data or b""),
                number,
                key,
                True,
            )

    def read(self, offset: int, size: int) -> bytes:
        group = bisect.bisect_right(self._group_starts, offset) - 1
        if self._cursor is None or not self._group_starts[group] < self._cursor[0] <= offset:
            self._cursor = self._group_starts[group], self._cells(group)
        (position, cells), self._cursor = self._cursor, None
        data = next(itertools.islice(cells, offset - position, None), None)
        self._cursor = offset + 1, cells
        return data or b""

    def _cells(self, group: int) -> Iterator[bytes | None]:
        for batch in self._table.iter_batches(16, [group], [self.image_column], use_threads=False):
            column = batch.column(0)
            yield from (
                pc.struct_field(column, "bytes") if pa.types.is_struct(column.type) else column
            ).to_pylist()

    @cached_property
    def _table(self) -> pq.ParquetFile:
        return pq.ParquetFile(self.file, buffer_size=2**20, pre_buffer=False)

    @cached_property
    def _group_starts(self) -> list[int]:
        groups = map(self._table.metadata.row_group, range(self._table.num_row_groups))
        return list(itertools.accumulate((group.num_rows for group in groups), initial=0))


def _holds_bytes(kind: Any) -> bool:
    if pa.types.is_struct(kind):
        return any(field.name == "bytes" and _holds_bytes(field.type) for field in kind)
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def container_type(name: str) -> type[Container] | None:
    name = name.lower()
    if name.endswith((".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")):
        return Tar
    return Zip if name.endswith(".zip") else Parquet if name.endswith(".parquet") else None


def is_damage(error: Exception) -> bool:
    """Whether the container is at fault, and not the storage under it."""
    kinds = (
        tarfile.TarError,
        zipfile.BadZipFile,
        gzip.BadGzipFile,
        zlib.error,
        lzma.LZMAError,
        pa.ArrowException,
    )
    # pyarrow and bz2 report bad data as an OSError without a number.
    nameless = type(error) is OSError and error.errno is None
    return nameless or isinstance(
        error, (*kinds, EOFError, IndexError, NotImplementedError, UnicodeError)
    )
