"""popout as a stage in the user's own Ray Data job."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import cv2
import numpy as np
import pyarrow as pa

from popout.errors import PopoutError, UnreadableImageError
from popout.models.source import load
from popout.ops.aspect import parse_aspect
from popout.ops.png import encode_png
from popout.sources.source import access_cause
from popout.storage.location import Location
from popout.store.schema import FAILED, OK, SCHEMA, Row

_USUAL_COLUMNS = ("image", "bytes", "path")
_ADDED = pa.schema(
    SCHEMA.field(name)
    for name in (
        *("status", "error", "width", "height", "mask_png", "x0", "y0", "x1", "y1"),
        *("focal_x", "focal_y", "area", "confidence", "objects", "crops"),
    )
)


class Predictor:
    """`dataset.map_batches(popout.Predictor, compute=ray.data.ActorPoolStrategy(...))`.

    It reads `column`, or else the first of `image`, `bytes` and `path`. That may hold RGB arrays,
    files' bytes, paths or URLs. It adds the columns of `results/` that describe an image, with the
    mask as PNG bytes in `mask_png`. An image that cannot be read gets the status `failed`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "default",
        column: str | None = None,
        crop: str | Iterable[str] = (),
    ) -> None:
        cv2.setNumThreads(1)
        self._model, self._column = load(model), column
        self._aspects = [
            parse_aspect(text)[0] for text in ([crop] if isinstance(crop, str) else crop)
        ]

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        names = [self._column] if self._column else _USUAL_COLUMNS
        column = next((name for name in names if name in batch), None)
        if column is None:
            raise PopoutError(
                f"the batch has no column {' or '.join(names)}. It has: {', '.join(batch)}."
            )
        # Arrow arrays keep their types through a batch in which every value is null.
        added = pa.RecordBatch.from_pylist([self._row(image) for image in batch[column]], _ADDED)
        return {**batch, **dict(zip(_ADDED.names, added.columns, strict=True))}

    def _row(self, image: Any) -> Row:
        try:
            if isinstance(image, dict):  # Hugging Face's struct.
                image = image["bytes"] or image["path"]
            if isinstance(image, str | np.str_):
                image = Location.of(image).read()
            found = self._model.predict(b"" if image is None else image)
        except UnreadableImageError as error:
            return {"status": FAILED, "error": str(error)}
        except (FileNotFoundError, PermissionError) as error:
            return {"status": FAILED, "error": access_cause(error)}
        crops = [{"aspect": aspect, **found.crop(aspect)._asdict()} for aspect in self._aspects]
        return found.as_row() | {"status": OK, "mask_png": encode_png(found.mask), "crops": crops}
