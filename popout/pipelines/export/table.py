"""One CSV file, which a spreadsheet opens without running any of it."""

import codecs
import csv
import json
import re
from datetime import datetime
from typing import IO, Any

from popout.pipelines.export.selection import DESCRIBING, Selection

_FORMULA = re.compile(r"[\t\r\n']|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def write_csv(selection: Selection, file: IO[bytes]) -> None:
    """Write UTF-8 with the mark that Excel needs to know it by."""
    writer = csv.writer(codecs.getwriter("utf-8-sig")(file), quoting=csv.QUOTE_STRINGS)
    writer.writerow(DESCRIBING)
    for row in selection.rows(with_failed=True):
        writer.writerow(_cell(row[name]) for name in DESCRIBING)


def _cell(value: Any) -> Any:
    match value:
        case str() if _FORMULA.match(value):
            return f"'{value}"
        case float():
            return round(value, 6)
        case list():
            return json.dumps(value, ensure_ascii=False)
        case datetime():
            return value.isoformat(timespec="milliseconds")
    return value
