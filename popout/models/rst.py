"""RST: a proposal network, and a forest of structured trees on top of it."""

import io
from collections.abc import Mapping

import numpy as np

from popout.backends.base import Backend, Network, OpenBackend
from popout.backends.registry import open_backend
from popout.models.config import FOREST
from popout.models.model import Model
from popout.models.registry import ModelFolder
from popout.ops.arrays import Array, Grey, Pixels
from popout.ops.feature_maps import CELLS, TOKENS
from popout.ops.image import resize, to_levels, working_copy
from popout.ops.photo import Photo
from popout.ops.rst.describer import Describer, Scene
from popout.ops.rst.forest import Forest
from popout.ops.rst.method import Detection
from popout.ops.rst.settings import Features, Inference
from popout.ops.rst.windows import WORKING_SIDE


def feature_maps(features: Features) -> tuple[str, ...]:
    """Name the maps of the proposal network that these features read."""
    return (TOKENS, CELLS) if features.kind == "trunk" else ()


def proposal_network(graph: bytes, features: Features) -> Backend:
    """Open a graph on the CPU, with the maps that these features read."""
    return open_backend(Network(graph, feature_maps(features)))


class RstModel(Model):
    def __init__(
        self,
        network: Backend,
        forest: Mapping[str, Array],
        features: Features,
        settings: Inference,
    ) -> None:
        self._network = network
        self._describer = Describer(features, forest["components"], forest["ranges"])
        self.forest, self._settings = Forest(forest), settings
        self.size = max(WORKING_SIDE, self._network.size)

    def saliency(self, photo: Photo) -> Grey:
        return to_levels(self.detect(photo.preview(self.size)).final())

    def warm_up(self) -> None:
        detection = self.detect(np.zeros((1, 1, 3), np.uint8))
        detection.network_map[:8, :8] = 255
        detection.final()

    def detect(self, image: Pixels) -> Detection:
        saliency, *maps = self._network(image)
        scene = Scene(working_copy(image, WORKING_SIDE), maps)
        proposed = resize(saliency, *scene.pixels.shape[1::-1])
        return Detection(scene, proposed, self._describer, self.forest, self._settings)


def open_rst(folder: ModelFolder, open_backend: OpenBackend) -> RstModel:
    recipe = folder.config.recipe
    forest = dict(np.load(io.BytesIO(folder.read(FOREST))))
    features = Features(**recipe["features"])
    network = open_backend(folder.network(*feature_maps(features)))
    return RstModel(network, forest, features, Inference(**recipe["inference"]))
