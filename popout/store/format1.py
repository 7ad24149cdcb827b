"""Reading an OUT of format 1, whose rows have no checksums."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from popout.errors import UnreadableImageError
from popout.outputs.base import Row
from popout.storage.urls import without_secrets
from popout.store.schema import OK, with_columns


def upgrade_rows(rows: pa.Table) -> pa.Table:
    """Turn the magic values of format 1 into fields. Unchecked `files` stay null."""
    size, version, ok = rows["input_size"], rows["input_version"], pc.equal(rows["status"], OK)
    unseen, replaced = pc.equal(size, -1), pc.equal(version, "replaced")
    unknown = pc.or_(pc.or_(unseen, replaced), pc.equal(version, "unlisted"))
    made_from = pa.StructArray.from_arrays(
        [size.combine_chunks(), pa.nulls(len(rows), pa.string())], ["size", "checksum"]
    )
    has_files = pc.or_(
        pc.coalesce(rows["mask"], rows["cutout"]).is_valid(),
        pc.match_substring(rows["products"].fill_null(""), '"crop '),
    )
    return with_columns(
        rows,
        files=pc.if_else(has_files, rows["files"], pa.scalar([], rows.field("files").type)),
        input_size=pc.if_else(unseen, None, size),
        input_version=pc.if_else(unknown, None, version),
        made_from=pc.if_else(ok, made_from, None),
        replacing=replaced,
        corrected=pa.repeat(False, len(rows)),
    )


def as_now_spelled(paths: pa.ChunkedArray) -> pa.ChunkedArray:
    """Drop what format 1 left of an Azure signature in these paths."""
    if not pc.any(pc.match_substring(paths, "sv=")).as_py():
        return paths
    return pa.chunked_array([list(map(without_secrets, paths.to_pylist()))])


def named_files(row: Row) -> dict[str, str]:
    """Collect the files that a row's columns name, by output."""
    named = {"mask": row["mask"], "cutout": row["cutout"]}
    named |= {f"crop {crop['aspect']}": crop["file"] for crop in row["crops"] or []}
    return {output: name for output, name in named.items() if name}


def is_rows_mask(data: bytes, row: Row, has_own_form: bool) -> bool:
    """Tell whether a mask is still the one that a row was made from.

    It must come from popout's encoder, which before 0.3.0 was Pillow's fastest, and its salient
    share must be the row's `area` to the bit.
    """
    import cv2
    from PIL import Image

    from popout.ops.masks import decode_levels

    if not data.startswith(b"\x89PNG"):
        return False
    try:
        mask = np.asarray(decode_levels(data)[0])
    except UnreadableImageError:
        return False
    if mask.shape != (row["height"], row["width"]):
        return False
    if not has_own_form:
        Image.fromarray(mask).save(file := io.BytesIO(), "PNG", compress_level=1)
        if file.getvalue() != data:
            return False
    grid = cv2.resize(mask, (min(row["width"], 512), min(row["height"], 512)))
    return bool(np.float32(np.count_nonzero(grid >= 128) / grid.size) == np.float32(row["area"]))
