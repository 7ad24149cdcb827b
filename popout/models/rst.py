"""RST: a proposal network in onnxruntime, and a forest of structured trees on top of it."""

import io
from collections.abc import Mapping, Sequence

import numpy as np

from popout.models import registry
from popout.models.model import Model
from popout.models.net import NetModel, Runtime
from popout.ops.arrays import Array, Grey, Pixels
from popout.ops.feature_maps import CELLS, TOKENS
from popout.ops.image import resize, to_levels, working_copy
from popout.ops.rst.describer import Describer, Scene
from popout.ops.rst.forest import Forest
from popout.ops.rst.method import Detection
from popout.ops.rst.settings import Features, Inference
from popout.ops.rst.windows import WORKING_SIDE


def proposal_network(graph: bytes, features: Features, runtime: Runtime = NetModel) -> NetModel:
    """The network, giving out whatever these features read of it."""
    return runtime(graph, TOKENS, CELLS) if features.kind == "trunk" else runtime(graph)


class RstModel(Model):
    def __init__(
        self,
        network: NetModel,
        forest: Mapping[str, Array],
        features: Features,
        settings: Inference,
    ) -> None:
        self._network = network
        self._describer = Describer(features, forest["components"], forest["ranges"])
        self.forest, self._settings = Forest(forest), settings
        self.size = max(WORKING_SIDE, self._network.size)

    def maps(self, images: Sequence[Pixels]) -> list[Grey]:
        return [to_levels(self.detect(image).final()) for image in images]

    def warm_up(self) -> None:
        detection = self.detect(np.zeros((1, 1, 3), np.uint8))
        detection.network_map[:8, :8] = 255
        detection.final()

    def detect(self, image: Pixels) -> Detection:
        saliency, *maps = self._network.outputs(image)
        scene = Scene(working_copy(image, WORKING_SIDE), maps)
        proposed = resize(saliency, *scene.pixels.shape[1::-1])
        return Detection(scene, proposed, self._describer, self.forest, self._settings)


def open_rst(folder: registry.ModelFolder, runtime: Runtime = NetModel) -> RstModel:
    recipe = folder.description["recipe"]
    forest = dict(np.load(io.BytesIO(folder.read(registry.FOREST))))
    features = Features(**recipe["features"])
    network = proposal_network(folder.graph, features, runtime)
    return RstModel(network, forest, features, Inference(**recipe["inference"]))
