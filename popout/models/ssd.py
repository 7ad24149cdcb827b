"""SSD and SSD-HS: the shapes of selective search's boxes, predicted in onnxruntime and averaged."""

import json
from collections.abc import Sequence

import numpy as np

from popout.models import registry
from popout.models.model import Model
from popout.models.net import NetModel, Runtime, session
from popout.ops.arrays import Array, Floats, Grey, Pixels
from popout.ops.feature_maps import TOKENS
from popout.ops.image import to_levels, working_copy
from popout.ops.ssd.hierarchy import Hierarchy
from popout.ops.ssd.search import selective_search
from popout.ops.ssd.settings import WORKING_SIDE, Inference, Search, ShapeArchitecture
from popout.ops.ssd.shapes import average, crops, relative, whole_image

_BOXES_A_CALL = {"roi": 128, "crops": 8}
"""As many as keep the head's work in the cache."""


class Trunk:
    """The one pass over an image that the form `roi` makes."""

    def __init__(self, graph: bytes, shared: bool, runtime: Runtime = NetModel) -> None:
        self._network = runtime(graph, TOKENS) if shared else runtime(graph)
        self.size = self._network.size

    def tokens(self, image: Pixels, channels: int = 0) -> Array:
        """A saliency network gives several blocks' tokens side by side. SSD reads the last.

        With no `channels`, it gives them all.
        """
        return np.ascontiguousarray(self._network.outputs(image)[-1][:, -channels:])


class SsdModel(Model):
    def __init__(
        self,
        trunk: bytes | None,
        head: bytes,
        architecture: ShapeArchitecture,
        search: Search,
        boxes: int,
        fusion: Floats | None = None,
        runtime: Runtime = NetModel,
    ) -> None:
        self._trunk = Trunk(trunk, not architecture.backbone, runtime) if trunk else None
        self._head = session(head)
        self._architecture, self._search, self._boxes = architecture, search, boxes
        self.fusion = fusion
        self.size = max(WORKING_SIDE, self._trunk.size if self._trunk else 0)

    def maps(self, images: Sequence[Pixels]) -> list[Grey]:
        return [to_levels(self._map(image)) for image in images]

    def warm_up(self) -> None:
        self._map(np.zeros((1, 1, 3), np.uint8))

    def _map(self, image: Pixels) -> Array:
        pixels = working_copy(image, WORKING_SIDE)
        saliency = self.averaged(image, pixels, self.proposals(pixels))
        return saliency if self.fusion is None else Hierarchy(pixels).refine(saliency, self.fusion)

    def proposals(self, pixels: Pixels) -> Array:
        """Boxes in an image of the working size."""
        if self._architecture.output == "fcn":
            return whole_image(pixels.shape)
        return selective_search(pixels, self._search)

    def averaged(self, image: Pixels, pixels: Pixels, proposals: Array) -> Array:
        """SSD's map, from 0 to 1. `pixels` is the image at the working size."""
        boxes = proposals[: self._boxes]
        return average(self.shapes(self.tokens(image), pixels, boxes), boxes, *pixels.shape[:2])

    def tokens(self, image: Pixels) -> Array | None:
        """What the head reads of the trunk, if there is one."""
        if self._trunk is None:
            return None
        return self._trunk.tokens(image, self._head.get_inputs()[0].shape[2])

    def shapes(self, tokens: Array | None, pixels: Pixels, boxes: Array) -> Array:
        """(box, m, m), from 0 to 1."""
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


def open_ssd(folder: registry.ModelFolder, runtime: Runtime = NetModel) -> SsdModel:
    recipe, files = folder.description["recipe"], folder.description["files"]
    inference = Inference(**recipe["inference"])
    return SsdModel(
        folder.graph if registry.GRAPH in files else None,
        folder.read(registry.HEAD),
        ShapeArchitecture(**recipe["network"]),
        Search(**recipe["search"]),
        inference.boxes,
        np.array(json.loads(folder.read(registry.FUSION))) if inference.refine else None,
        runtime,
    )
