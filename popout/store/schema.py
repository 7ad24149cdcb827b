"""The row that each input gets, and counts of rows."""

from collections import Counter
from dataclasses import dataclass, field, fields
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from popout.outputs.registry import KINDS

OK, FAILED = "ok", "failed"
SKIPPED = "passed"
"""The status of a file that turned out not to be an image. It is kept out of `results/`."""
RELEASED = "released"
"""The status of a row that was removed or lost, but still says whose its files are."""


def _list_of(members: dict[str, Any]) -> pa.DataType:
    return pa.list_(pa.field("element", pa.struct(members)))


_CORNERS = dict.fromkeys(("x0", "y0", "x1", "y1"), pa.int32())
_FILE = dict.fromkeys(("output", "name", "checksum", "edit"), pa.string())
_OUTPUTS = pa.schema([column for kind in KINDS.values() for column in kind.columns().items()])

RESULTS = pa.schema(
    {
        **dict.fromkeys(("path", "key", "status", "error"), pa.string()),
        **dict.fromkeys(("width", "height"), pa.int32()),
        **{column.name: column.type for column in _OUTPUTS if not column.type.num_fields},
        **_CORNERS,
        **dict.fromkeys(("focal_x", "focal_y", "area", "confidence"), pa.float32()),
        "objects": _list_of(_CORNERS | {"area": pa.float32()}),
        "faces": _list_of(_CORNERS),
        **{column.name: column.type for column in _OUTPUTS if column.type.num_fields},
        "model": pa.string(),
        "weights": pa.string(),
        "input_size": pa.int64(),
        "input_version": pa.string(),
        "origin": pa.string(),
        "origin_offset": pa.int64(),
        "products": pa.string(),
        "run": pa.int32(),
        "finished_at": pa.timestamp("ms", "UTC"),
        "corrected": pa.bool_(),
        "files": _list_of(_FILE),
        "made_from": pa.struct({"size": pa.int64(), "checksum": pa.string()}),
    }
)
"""The columns of `results/`. A new one reads as null in older files."""

PRIVATE = {
    "files": _list_of(_FILE | {"size": pa.int64(), "version": pa.string()}),
    "checked": pa.int32(),  # The last run that stored the row, changed or not.
    "replacing": pa.bool_(),  # A run may have replaced its files and died before storing it.
    "unusable": pa.string(),  # Why its corrected mask cannot be used.
}
"""What popout keeps for itself. To lose it costs one look at each file."""

ROWS = pa.schema(dict(zip(RESULTS.names, RESULTS.types, strict=True)) | PRIVATE)
LEDGER = pa.schema(
    ROWS.field(name)
    for name in (
        *("path", "key", "status", "input_size", "input_version", "products", "run", "made_from"),
        *PRIVATE,
    )
)


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Give a table the schema's columns and types, with nulls for whatever it lacks."""
    present = set(table.column_names)
    columns = [
        table[name].cast(kind) if name in present else pa.nulls(len(table), kind)
        for name, kind in zip(schema.names, schema.types, strict=True)
    ]
    return pa.table(columns, schema=schema)


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    """Replace some of a table's columns."""
    for name, values in columns.items():
        table = table.set_column(table.schema.get_field_index(name), table.field(name), values)
    return table


@dataclass
class RowCounts:
    """Counts of rows and of what was done to them. They add up across shards and buckets."""

    statuses: Counter[str] = field(default_factory=Counter)
    causes: Counter[str] = field(default_factory=Counter)
    """The failed rows, by their errors up to the first colon."""
    weights: Counter[str] = field(default_factory=Counter)
    corrected: int = 0
    unusable: list[str] = field(default_factory=list)
    computed: int = 0
    set_aside: int = 0
    diverted: int = 0

    @classmethod
    def of(cls, rows: pa.Table, run: int | None = None) -> Self:
        """Count a table's rows. Those of the run with this number count as computed."""
        ok, failed = (pc.equal(rows["status"], status) for status in (OK, FAILED))
        causes = pc.replace_substring_regex(rows["error"].filter(failed), r"(?s):.*", "")
        return cls(
            count_values(rows["status"]),
            count_values(causes),
            count_values(rows["weights"].filter(ok)),
            count_values(rows["corrected"])[True],
            rows["unusable"].filter(ok).drop_null().to_pylist(),
            count_values(rows["run"].filter(pc.or_(ok, failed)))[run] if run else 0,
        )

    @property
    def failures(self) -> dict[str, int]:
        """The failed rows by cause, the commonest first."""
        return dict(self.causes.most_common())

    def __iadd__(self, other: "RowCounts") -> Self:
        for member in fields(self):
            vars(self)[member.name] += getattr(other, member.name)
        return self


def count_values(column: pa.ChunkedArray) -> Counter[Any]:
    """Count how often each value occurs in a column."""
    return Counter({pair["values"]: pair["counts"] for pair in column.value_counts().to_pylist()})
