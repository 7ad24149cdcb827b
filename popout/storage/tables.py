"""Parquet and .npz files, each read and written in one request."""

import io
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import DTypeLike, NDArray

from popout.errors import PopoutError
from popout.storage.location import Location


class DamagedFileError(PopoutError):
    """A file that popout stored can no longer be parsed."""


def read_table(file: Location, columns: list[str] | None = None) -> pa.Table:
    """Read a Parquet file, or these columns of it."""
    data = pa.BufferReader(file.read())
    try:
        return pq.ParquetFile(data).read(columns, use_threads=False)
    except (pa.ArrowInvalid, OSError) as error:
        raise DamagedFileError(
            f"{file} is damaged. Delete it, and what it held is computed again."
        ) from error


def encode_table(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    return bytes(sink.getvalue())


def write_table(file: Location, table: pa.Table, scratch: Location | None = None) -> None:
    file.write(encode_table(table), scratch)


def encode_arrays(**arrays: Any) -> bytes:
    """Encode a compressed .npz file, which holds no code."""
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


def read_arrays(file: Location) -> dict[str, NDArray[Any]]:
    return dict(np.load(io.BytesIO(file.read())))


def array_column(arrays: Iterable[NDArray[Any]]) -> pa.Array:
    """Make a column with a row of raw bytes for each array."""
    return pa.array([array.tobytes() for array in arrays], pa.binary())


def column_array(column: pa.ChunkedArray, dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    """Stack the rows of an `array_column`, each of this shape."""
    return np.frombuffer(bytearray().join(column.to_pylist()), dtype).reshape(len(column), *shape)
