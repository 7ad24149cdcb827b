"""One COCO file, with an annotation for each object."""

import json
import shutil
import tempfile
from typing import IO, Any

from popout.outputs.base import Row
from popout.pipelines.export.selection import Selection
from popout.version import __version__

_HEADER = {
    "info": {"description": f"Salient objects, model-labelled by popout {__version__}"},
    "licenses": [],
    "categories": [{"id": 1, "name": "salient object", "supercategory": "object"}],
}
_IMAGE = ("width", "height", "key", "model", "corrected")


def write_coco(selection: Selection, file: IO[bytes], polygons: bool) -> None:
    """Write the annotations as they come. The images wait in a temporary file."""

    def describe(row: Row) -> tuple[Row, list[dict[str, Any]]]:
        objects = row["objects"] or []
        if objects and (mask := selection.mask(row)):
            return row, selection.decoded("objects", row, mask, len(objects), polygons)
        boxes = ([it["x0"], it["y0"], it["x1"] - it["x0"], it["y1"] - it["y0"]] for it in objects)
        return row, [{"area": box[2] * box[3], "bbox": box} for box in boxes]

    file.write(json.dumps(_HEADER).encode()[:-1] + b', "annotations": [')
    count = 0
    with tempfile.TemporaryFile() as images:
        for number, (row, objects) in enumerate(selection.map(describe), start=1):
            facts = {name: row[name] for name in _IMAGE}
            _append(images, {"id": number, "file_name": row["path"], **facts})
            shared = {"image_id": number, "category_id": 1, "iscrowd": 0}
            for found in objects:
                count += 1
                _append(
                    file, {"id": count, **shared, "score": round(row["confidence"], 4), **found}
                )
        file.write(b'\n], "images": [')
        images.seek(0)
        shutil.copyfileobj(images, file)
    file.write(b"\n]}\n")


def _append(file: IO[bytes], item: dict[str, Any]) -> None:
    file.write(b"\n" if item["id"] == 1 else b",\n")
    file.write(json.dumps(item, separators=(",", ":")).encode())
