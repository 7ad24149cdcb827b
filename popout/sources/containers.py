"""Listing the members of files that hold many images, once for each version of a file."""

import contextlib
import gzip
import hashlib
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Iterator

import pyarrow as pa

from popout.ops import formats
from popout.sources.base import (
    Container,
    Input,
    ListingContext,
    Member,
    Source,
    access_cause,
    printable,
)
from popout.sources.parquet import Parquet
from popout.sources.tar import Tar
from popout.sources.zip import Zip
from popout.storage.location import File, Location, prefetch

_CONTAINERS: tuple[type[Container], ...] = (Tar, Zip, Parquet)


def container_type(name: str) -> type[Container] | None:
    """Tell by a file's name which kind of container it is, if any."""
    return next((kind for kind in _CONTAINERS if name.lower().endswith(kind.suffixes)), None)


def open_container(source: Source, path: str) -> Container:
    """Open a container below the source's root. The caller closes its `file`."""
    name, place = source.name_of(path), source.root / path
    kind = container_type(name)
    assert kind is not None
    return kind(place.open(), name, source.columns)


def list_members(
    source: Source, files: list[File], context: ListingContext, prefixed: bool
) -> Iterator[Input | None]:
    """Yield the inputs in these containers, with each one's own path in front if `prefixed`."""
    indexes = context.indexes
    if context.spread:
        known = {file.path for file in indexes.files()}
        new = [file for file in files if file.version and _index_name(source, file) not in known]
        context.spread(lambda file: _index(source, file, indexes)[1], new)
    indexed = prefetch(lambda file: _index(source, file, indexes), files, ahead=4)
    for file, (members, problem) in zip(files, indexed, strict=True):
        prefix, origin = (printable(file.path) + "/") * prefixed, os.fsencode(file.path)
        has_files = container_type(source.name_of(file.path)) is not Parquet
        for member in members:
            is_chosen = not has_files or source.columns.takes(member.name)
            yield _as_input(member, prefix, origin) if is_chosen else None
        if problem:
            name = source.name_of(file.path)
            yield Input(name, file.size, None, origin, unavailable="unlisted", problem=problem)
        elif not members:
            yield None


def _as_input(member: Member, prefix: str, origin: bytes) -> Input | None:
    name, size, checksum, offset, key, is_image = member
    is_image = formats.has_image_suffix(name) or is_image
    is_other = is_image is False or (not is_image and formats.is_sidecar(name, size))
    if is_other or formats.is_clutter(name):
        return None
    path, sniff = prefix + printable(name), not is_image
    return Input(path, size, f"{checksum:08x}", origin, offset, key and printable(key), sniff)


def _index_name(source: Source, file: File) -> str:
    columns = source.columns
    identity = (
        str(source.root),
        *file[:3],
        columns.image,
        *dict.fromkeys([columns.key, columns.name]),
    )
    return f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:32]}.json"


def _index(source: Source, file: File, indexes: Location) -> tuple[list[Member], str | None]:
    """List a container's members, and say why if the list could not be read to its end."""
    index = indexes / _index_name(source, file)
    if file.version:
        with contextlib.suppress(FileNotFoundError, ValueError, TypeError):  # Absent or damaged.
            return [Member(*member) for member in index.read_json()], None
    members: list[Member] = []
    try:
        container = open_container(source, file.path)
        with container.file:
            members.extend(container.members())
    except (FileNotFoundError, PermissionError) as error:
        return members, access_cause(error)
    except Exception as error:
        if not is_damage(error):
            raise
        return members, damage_cause(error)
    index.write_json(members)
    return members, None


def damage_cause(error: Exception) -> str:
    """Describe a container's damage in the words of a failed row."""
    return "damaged archive: " + (str(error).partition("\n")[0].rstrip(":") or "it is cut short")


def is_damage(error: Exception) -> bool:
    """Tell whether the container is at fault, and not the storage under it."""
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
