"""Parquet files, each read and written in one request."""

import pyarrow as pa
import pyarrow.parquet as pq

from popout.errors import PopoutError
from popout.runtime.storage import Location


def read_table(file: Location, columns: list[str] | None = None) -> pa.Table:
    try:
        return pq.ParquetFile(pa.BufferReader(file.read())).read(columns, use_threads=False)
    except pa.ArrowInvalid as error:
        raise PopoutError(
            f"{file} is damaged. Delete it, and what it held is computed again."
        ) from error


def write_table(file: Location, table: pa.Table, scratch: Location | None = None) -> None:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    file.write(sink.getvalue().to_pybytes(), scratch)
