"""The row that each input gets in `results/`."""

from collections import Counter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

OK, FAILED = "ok", "failed"
Row = dict[str, Any]
Outcomes = Counter[tuple[str, str | None]]
"""Numbers of rows, by status and cause."""

_CORNERS = dict.fromkeys(("x0", "y0", "x1", "y1"), pa.int32())
SCHEMA = pa.schema(
    {
        "path": pa.string(),
        "key": pa.string(),
        "status": pa.string(),
        "error": pa.string(),
        "width": pa.int32(),
        "height": pa.int32(),
        "mask": pa.string(),
        "mask_png": pa.binary(),
        "cutout": pa.string(),
        **_CORNERS,
        "focal_x": pa.float32(),
        "focal_y": pa.float32(),
        "area": pa.float32(),
        "confidence": pa.float32(),
        "objects": pa.list_(pa.field("element", pa.struct(_CORNERS))),
        "crops": pa.list_(
            pa.field("element", pa.struct({"aspect": pa.string(), **_CORNERS, "file": pa.string()}))
        ),
        "model": pa.string(),
        "weights": pa.string(),
        "input_size": pa.int64(),
        "input_version": pa.string(),
        "origin": pa.string(),
        "origin_offset": pa.int64(),
        "products": pa.string(),
        "run": pa.int32(),
        "finished_at": pa.timestamp("ms", "UTC"),
    }
)


def files_of(row: Row) -> dict[str, str]:
    """The files that a row names, by product."""
    named = {"mask": row.get("mask"), "cutout": row.get("cutout")}
    named |= {f"crop {crop['aspect']}": crop["file"] for crop in row.get("crops") or []}
    return {product: name for product, name in named.items() if name}


def named_files(rows: pa.Table) -> tuple[pa.Array, pa.Array]:
    """The files that a table's rows name, and the index of the row of each."""
    mask, cutout, crops = (rows[name].combine_chunks() for name in ("mask", "cutout", "crops"))
    indices = pa.arange(0, rows.num_rows)
    names = pa.concat_arrays([mask, cutout, pc.struct_field(crops.flatten(), "file")])
    owners = pa.concat_arrays([indices, indices, pc.list_parent_indices(crops)])
    return names.drop_null(), owners.filter(names.is_valid())


def outcomes(rows: pa.Table) -> Outcomes:
    """How many rows there are of each status and cause. A cause is an error up to its colon."""
    causes = pc.replace_substring_regex(rows["error"], r"(?s):.*", "")
    counts = Outcomes()
    for status in rows["status"].unique():
        for group in causes.filter(pc.equal(rows["status"], status)).value_counts().to_pylist():
            counts[status.as_py(), group["values"]] = group["counts"]
    return counts


def failures(counts: Outcomes) -> dict[str, int]:
    """The failed rows of `outcomes` by cause, the commonest first."""
    return {
        str(cause): number
        for (status, cause), number in counts.most_common()
        if status == FAILED and number
    }
