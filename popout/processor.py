"""From one file's bytes to its row's values and its files' bytes. This runs in the sandbox."""

from functools import partial
from typing import Any

import cv2
import numpy as np
from PIL import AvifImagePlugin

from popout.executors.sandbox import allow, ask
from popout.models.net import NetModel
from popout.models.prediction import Prediction
from popout.models.registry import ModelFolder
from popout.ops.arrays import Array, Pixels
from popout.ops.image import encode_jpeg
from popout.ops.photo import Photo, read_grey
from popout.ops.png import encode_png
from popout.pipelines.run.products import Files, Products


class _ParentsNetwork(NetModel):
    """The network runs in the worker, which batches the images of all its sandboxes for a GPU."""

    def __init__(self, model: ModelFolder, graph: bytes, *maps: str) -> None:
        assert model.architecture is not None
        self.size, self._maps = model.architecture["size"], maps

    def _run(self, square: Pixels) -> list[Array]:
        return list(ask((square, self._maps)))


class Analysis:
    def __init__(self, model: ModelFolder, timeout: float, gpu: bool) -> None:
        cv2.setNumThreads(1)
        AvifImagePlugin.DEFAULT_MAX_THREADS = 1
        self._model = model.open(partial(_ParentsNetwork, model) if gpu else None)
        self._model.warm_up()  # Here it counts against no image's deadline.
        self._timeout = timeout

    def __call__(
        self, data: bytes, name: str, products: Products, stored: tuple[bytes, float] | None
    ) -> tuple[dict[str, Any], Files]:
        """With a `stored` mask and its confidence, the model is not run."""
        photo = Photo(data, name)
        if data:
            allow(self._timeout * (1 + photo.stated_pixels() / 20e6))
        found = (
            Prediction(photo, read_grey(stored[0]), stored[1])
            if stored
            else self._model.predict(photo)
        )
        files: Files = {}
        values: dict[str, Any] = found.as_row() | {"crops": []}
        for product, variant in products.items():
            kind, _, aspect = product.partition(" ")
            if kind == "mask":
                files[product] = ".png", encode_png(found.mask)
            elif kind == "mask_png":
                values[product] = encode_png(found.mask)
            elif kind == "cutout":
                files[product] = ".png", found.cutout_png(variant or None)
            elif kind == "box":
                values["crops"].append({"aspect": aspect, **found.crop(aspect)._asdict()})
            else:
                crop = found.cropped(aspect, int(variant) if variant else None)
                files[product] = (
                    (".jpg", encode_jpeg(crop))
                    if crop.mode == "RGB"
                    else (".png", encode_png(np.asarray(crop), crop.info["icc_profile"]))
                )
        return values, files
