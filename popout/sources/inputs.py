"""One input, as the listing hands it to the workers."""

import os
from typing import NamedTuple

import pyarrow as pa

UNLISTED = "unlisted"
"""The version of an archive or folder that could not be listed to its end."""


class Input(NamedTuple):
    path: str
    """Its name in the results. With `size` and `version`, its identity."""
    size: int
    version: str
    origin: bytes
    """The file that holds it: a path below the source's root, an absolute path, or a URL."""
    offset: int | None = None
    """Its place in that file, if that is an archive or a Parquet file."""
    key: str | None = None
    """The user's own identifier."""
    doubtful: bool = False
    """Its name does not say that it is an image, so its first bytes decide."""
    problem: str | None = None
    """Why it is already known to be unusable."""


INPUT_SCHEMA = pa.schema(
    {
        "path": pa.string(),
        "size": pa.int64(),
        "version": pa.string(),
        "origin": pa.binary(),
        "offset": pa.int64(),
        "key": pa.string(),
        "doubtful": pa.bool_(),
        "problem": pa.string(),
    }
)


def as_table(inputs: list[Input]) -> pa.Table:
    columns = zip(*inputs, strict=True) if inputs else [[] for _ in INPUT_SCHEMA]
    return pa.table(list(columns), schema=INPUT_SCHEMA)


def printable(name: str) -> str:
    """A file name as valid text. Bytes that are not UTF-8 become `\\xe9`."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")
