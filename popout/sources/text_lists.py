"""Parsing a manifest's lines: one entry on each, or a table as people save one."""

import csv
import itertools
from collections.abc import Iterator

from popout.errors import PopoutError
from popout.ops import formats
from popout.sources.columns import PATH_NAMES, Columns, find_key, plain

Entry = tuple[str, str | None]
"""A path or URL, and its key."""

_DELIMITERS = ",;\t|"
LEADING_LINES = 50
_MAX_CELL = 2**24
"""Crawlers put whole images and pages in a cell."""


def line_entries(
    lines: Iterator[str], name: str, columns: Columns, is_table: bool
) -> Iterator[Entry]:
    """Parse a table from its header on, or else one entry a line. Empty rows are dropped.

    `is_table` says that the file's name promises columns.
    """
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL))
    try:
        leading = list(itertools.islice(lines, LEADING_LINES))
        start, delimiter, header = _find_header(leading, columns)
        body = itertools.chain(leading[start:], lines)
        column = columns.image_among(header, PATH_NAMES, name)
        key = find_key(columns.key, header, name)
        if columns.image and not column:
            raise PopoutError(f'{name} has no header with a column "{columns.image}".')
        if not column:
            _refuse_unnamed_columns(leading, name, is_table)
        if column and len(header) > 1:
            yield from _cells(body, delimiter, header, column, key, name, start)
        else:
            yield from _lines(body)
    except csv.Error as error:
        raise PopoutError(f"{name} is not valid CSV: {error}. Check its quotes.") from error


def _find_header(lines: list[str], columns: Columns) -> tuple[int, str, list[str]]:
    """Find the header's line number, separator and names. The number is zero if there is none."""
    wanted = [plain(columns.image)] if columns.image else PATH_NAMES
    for number, line in enumerate(lines, start=1):
        splits = {
            mark: [
                cell.strip()
                for cell in next(csv.reader([line], delimiter=mark, skipinitialspace=True), [])
            ]
            for mark in _DELIMITERS
        }
        delimiter, cells = max(splits.items(), key=lambda split: len(split[1]))
        if any(map(names_a_file, cells)) and len(cells) > 1:
            break
        if any(plain(cell) in wanted for cell in cells):
            return number, delimiter, cells
    return 0, ",", []


def names_a_file(text: str) -> bool:
    return "://" in text or formats.has_image_suffix(text)


def _cells(
    lines: Iterator[str],
    delimiter: str,
    header: list[str],
    column: str,
    key: str | None,
    name: str,
    above: int,
) -> Iterator[Entry]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    width, place, key_place = len(header), header.index(column), header.index(key or column)
    for row in reader:
        if len(row) < width:
            row += [""] * (width - len(row))
        elif len(row) > width and any(cell.strip() for cell in row[width:]):
            raise PopoutError(
                f"line {above + reader.line_num} of {name} has more cells than its header. "
                f"Put quotes round any value with {delimiter!r} in it."
            )
        entry = row[place].strip()
        if entry and (entry != column or [cell.strip() for cell in row] != header):
            yield entry, (row[key_place].strip() or None) if key else None


def _lines(lines: Iterator[str]) -> Iterator[Entry]:
    for line in lines:
        entry = line.strip().rstrip(_DELIMITERS)
        if entry.startswith('"') and entry.endswith('"'):
            entry = entry[1:-1].replace('""', '"').strip()
        if entry and entry != "#" and not entry.startswith("# "):
            yield entry, None


def _refuse_unnamed_columns(leading: list[str], name: str, is_table: bool) -> None:
    """Refuse a table without a header.

    A separator on every line may also be part of every name, so it takes one more sign.
    """
    lines = [line.strip().rstrip(_DELIMITERS) for line in leading]
    for mark in _DELIMITERS:
        rows = [row for row in csv.reader(lines, delimiter=mark) if any(map(names_a_file, row))]
        if min(map(len, rows), default=0) > 1 and (
            mark == "\t" or is_table or any(formats.has_image_suffix(cell) for cell in rows[0][:-1])
        ):
            raise PopoutError(
                f"{name} has several columns, and none is headed path or url. "
                "Add a header line, or name the column of images with --column."
            )
