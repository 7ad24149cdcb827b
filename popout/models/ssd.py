"""SSD and SSD-HS: the shapes of selective search's boxes, predicted in onnxruntime and averaged."""

import json

import numpy as np

from popout.backends.base import Backend, Network, OpenBackend
from popout.backends.onnxruntime import session
from popout.backends.registry import open_backend
from popout.models.config import FUSION, GRAPH, HEAD
from popout.models.model import Model
from popout.models.registry import ModelFolder
from popout.ops.arrays import Array, Floats, Grey, Pixels
from popout.ops.feature_maps import TOKENS
from popout.ops.image import to_levels, working_copy
from popout.ops.photo import Photo
from popout.ops.ssd.hierarchy import Hierarchy
from popout.ops.ssd.search import selective_search
from popout.ops.ssd.settings import WORKING_SIDE, Inference, Search, ShapeArchitecture
from popout.ops.ssd.shapes import average, crops, relative, whole_image

_BOXES_A_CALL = {"roi": 128, "crops": 8}
"""As many as keep the head's work in the cache."""


def feature_maps(shared: bool) -> tuple[str, ...]:
    """Name the map to take from a shared saliency network. A backbone's own output is tokens."""
    return (TOKENS,) if shared else ()


def open_trunk(graph: bytes, shared: bool) -> Backend:
    """Open on the CPU the trunk whose one pass over an image the form `roi` reads."""
    return open_backend(Network(graph, feature_maps(shared)))


def trunk_tokens(trunk: Backend, image: Pixels, channels: int = 0) -> Array:
    """Compute the last `channels` of an image's tokens, or all of them.

    A saliency network gives several blocks' tokens side by side, and SSD reads the last block's.
    """
    return np.ascontiguousarray(trunk(image)[-1][:, -channels:])


class SsdModel(Model):
    def __init__(
        self,
        trunk: Backend | None,
        head: bytes,
        architecture: ShapeArchitecture,
        search: Search,
        boxes: int,
        fusion: Floats | None = None,
    ) -> None:
        self._trunk, self._head = trunk, session(head)
        self._architecture, self._search, self._boxes = architecture, search, boxes
        self.fusion = fusion
        self.size = max(WORKING_SIDE, self._trunk.size if self._trunk else 0)

    def saliency(self, photo: Photo) -> Grey:
        return to_levels(self._map(photo.preview(self.size)))

    def warm_up(self) -> None:
        self._map(np.zeros((1, 1, 3), np.uint8))

    def _map(self, image: Pixels) -> Array:
        pixels = working_copy(image, WORKING_SIDE)
        saliency = self.averaged(image, pixels, self.proposals(pixels))
        return saliency if self.fusion is None else Hierarchy(pixels).refine(saliency, self.fusion)

    def proposals(self, pixels: Pixels) -> Array:
        """Propose boxes in an image of the working size."""
        if self._architecture.output == "fcn":
            return whole_image(pixels.shape)
        return selective_search(pixels, self._search)

    def averaged(self, image: Pixels, pixels: Pixels, proposals: Array) -> Array:
        """Compute SSD's map, from 0 to 1. `pixels` is the image at the working size."""
        boxes = proposals[: self._boxes]
        return average(self.shapes(self.tokens(image), pixels, boxes), boxes, *pixels.shape[:2])

    def tokens(self, image: Pixels) -> Array | None:
        """Compute what the head reads of the trunk, if there is one."""
        if self._trunk is None:
            return None
        return trunk_tokens(self._trunk, image, self._head.get_inputs()[0].shape[2])

    def shapes(self, tokens: Array | None, pixels: Pixels, boxes: Array) -> Array:
        """Predict each box's shape, as (box, m, m) values from 0 to 1."""
        shape, names = self._architecture, [entry.name for entry in self._head.get_inputs()]
        step, fractions, found = _BOXES_A_CALL[shape.form], relative(boxes, pixels.shape), []
        for start in range(0, len(boxes), step):
            some = fractions[start : start + step]
            if tokens is None:
                feed = {"crops": crops(pixels, some, shape.magnifications, shape.size)}
            else:
                feed = {"tokens": tokens, "boxes": some}
            found.append(self._head.run(None, {name: feed[name][None] for name in names})[0][0])
        return np.concatenate(found)


def open_ssd(folder: ModelFolder, open_backend: OpenBackend) -> SsdModel:
    recipe, has_trunk = folder.config.recipe, GRAPH in folder.config.files
    shape, inference = ShapeArchitecture(**recipe["network"]), Inference(**recipe["inference"])
    return SsdModel(
        open_backend(folder.network(*feature_maps(not shape.backbone))) if has_trunk else None,
        folder.read(HEAD),
        shape,
        Search(**recipe["search"]),
        inference.boxes,
        np.array(json.loads(folder.read(FUSION))) if inference.refine else None,
    )
