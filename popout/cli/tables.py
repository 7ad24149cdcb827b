"""Plain tables for a terminal."""

from collections.abc import Iterable, Sequence

from popout.logs import one_line


def print_table(rows: Iterable[Sequence[str]]) -> None:
    """Print aligned columns. Nothing is cut or wrapped, so the table survives a pipe."""
    rows = [list(map(one_line, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(
            "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        )
