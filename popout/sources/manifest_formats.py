"""The formats of manifests: text and CSV, JSON Lines, Excel and Parquet, and their compression."""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from popout.errors import PopoutError
from popout.ops import formats
from popout.sources.columns import PATH_NAMES, Columns, find_key
from popout.sources.text_lists import LEADING_LINES, Entry, line_entries, names_a_file
from popout.storage.location import Location
from popout.storage.urls import is_web, without_query


class DamagedEntry(NamedTuple):
    """A line that cannot be parsed, in a format whose other lines do not depend on it."""

    place: str
    problem: str


def is_manifest(name: str) -> bool:
    return _suffixes(name)[0] in _PARSERS


def entries(place: Location, columns: Columns) -> Iterator[Entry | DamagedEntry]:
    """Parse the manifest at a place, by its name."""
    kind, compression = _suffixes(without_query(place.path))
    # Any web server can send a file from start to end.
    options = {"block_size": 0} if is_web(place.path) and kind != ".parquet" else {}
    with place.open(**options) as file:
        try:
            stream = _COMPRESSIONS[compression](file) if compression else file
            yield from _PARSERS[kind](stream, str(place), columns)
        except UnicodeDecodeError as error:
            raise PopoutError(f"{place} is not UTF-8 text. Save it as UTF-8.") from error
        except (gzip.BadGzipFile, EOFError, zlib.error, lzma.LZMAError) as error:
            raise PopoutError(f"{place} is not a whole {compression} file: {error}.") from error


def text_entries(file: IO[bytes], name: str, columns: Columns) -> Iterator[Entry]:
    lines = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    return line_entries(lines, name, columns, _suffixes(without_query(name))[0] in (".csv", ".tsv"))


def _json_entries(file: IO[bytes], name: str, columns: Columns) -> Iterator[Entry | DamagedEntry]:
    """Parse an object, or just a string, on each line."""

    def parse(number: int, line: str) -> Any:
        try:
            value = msgspec.json.decode(line)
        except (msgspec.DecodeError, RecursionError):
            value = None
        where = f"{without_query(name).rpartition('/')[2]}, line {number}"
        is_entry = isinstance(value, dict | str)
        return value if is_entry else DamagedEntry(where, "damaged list: it is not a JSON object")

    lines = enumerate(io.TextIOWrapper(file, encoding="utf-8-sig"), start=1)
    values = (parse(number, line) for number, line in lines if line.strip())
    leading = list(itertools.islice(values, LEADING_LINES))
    if leading and all(isinstance(value, DamagedEntry) for value in leading):
        raise PopoutError(f"{name} is not JSON Lines, which has one JSON object on each line.")
    cells = [cell for value in leading if isinstance(value, dict) for cell in value.items()]
    names = list(dict(cells))
    text = list({field: cell for field, cell in cells if isinstance(cell, str)})
    column, key = _columns(text, names, name, columns) if names else ("", None)
    for value in itertools.chain(leading, values):
        if isinstance(value, DamagedEntry):
            yield value
        elif entry := _entry(value if isinstance(value, dict) else {column: value}, column, key):
            yield entry


def _excel_entries(file: IO[bytes], name: str, columns: Columns) -> Iterator[Entry]:
    """Parse the one visible sheet that lists images, as if it were saved as text."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # Of styles and the like.
            book = openpyxl.load_workbook(io.BytesIO(file.read()), read_only=True, data_only=True)
            shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            tops = {it: list(itertools.islice(_rows(it), LEADING_LINES)) for it in shown}
        filled = [sheet for sheet, top in tops.items() if any(map(any, top))]
        listing = [
            it for it in filled if any(names_a_file(cell) for row in tops[it] for cell in row)
        ]
        if len(listing) > 1:
            titles = " and ".join(sheet.title for sheet in listing)
            raise PopoutError(f"{name} lists images on the sheets {titles}. Hide all but one.")
        rows = (row for sheet in listing or filled[:1] for row in _rows(sheet))
        yield from line_entries(map(_as_line, rows), name, columns, is_table=False)
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise PopoutError(
            f"{name} is not a whole Excel file of today's format, or has a password. "
            "Save it as .xlsx or .csv."
        ) from error


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some programs state too few rows.
    for row in sheet.values:
        yield ["" if cell is None else " ".join(str(cell).splitlines()) for cell in row]


def _as_line(row: list[str]) -> str:
    csv.writer(line := io.StringIO(), delimiter="\t").writerow(row)
    return line.getvalue()


def _parquet_entries(file: IO[bytes], name: str, columns: Columns) -> Iterator[Entry]:
    table = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
    text = [field.name for field in table.schema_arrow if not pa.types.is_nested(field.type)]
    column, key = _columns(text, table.schema_arrow.names, name, columns)
    for batch in table.iter_batches(columns=list({column, key or column})):
        yield from filter(None, (_entry(row, column, key) for row in batch.to_pylist()))


def _columns(
    text: list[str], names: list[str], table: str, columns: Columns
) -> tuple[str, str | None]:
    """Choose the column of entries among those of `text`, and that of keys among all `names`."""
    if (column := columns.image_among(text, PATH_NAMES, table)) is None:
        raise PopoutError(
            f"{table} has no column of images, paths or URLs. "
            f"Name one with --column: {', '.join(names)}."
        )
    return column, find_key(columns.key, names, table)


def _entry(row: dict[Any, Any], column: str, key: str | None) -> Entry | None:
    entry = str(row.get(column) or "").strip()
    return (entry, None if row.get(key) is None else str(row[key])) if entry else None


def _suffixes(name: str) -> tuple[str, str | None]:
    """Split the suffix of the format from that of its compression."""
    last = formats.suffix(name)
    return (formats.suffix(name[: -len(last)]), last) if last in _COMPRESSIONS else (last, None)


_COMPRESSIONS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_PARSERS: dict[str, Callable[[IO[bytes], str, Columns], Iterator[Entry | DamagedEntry]]] = {
    **dict.fromkeys((".txt", ".csv", ".tsv", ".lst", ".list"), text_entries),
    **dict.fromkeys((".jsonl", ".ndjson"), _json_entries),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), _excel_entries),
    ".parquet": _parquet_entries,
}
