"""Running another project's network. Three families are known by the shape of their graphs."""

from typing import NamedTuple

import numpy as np
import onnx
from scipy.special import expit

from popout.backends.base import OpenBackend
from popout.backends.onnxruntime import session
from popout.errors import PopoutError
from popout.models.foreign import Interface
from popout.models.model import Model
from popout.models.registry import ModelFolder
from popout.ops.arrays import Array, Grey, Pixels
from popout.ops.image import resize, to_levels
from popout.ops.photo import Photo


class Family(NamedTuple):
    side: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    stretches: bool = False
    """It was trained on images whose brightest level had been raised to white."""


_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
U2NET = Family(320, *_IMAGENET, stretches=True)
ISNET = Family(1024, (0.5,) * 3, (1,) * 3)
BIREFNET = Family(1024, *_IMAGENET)

_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
_RESHAPING = {"Cast", "Identity", "Reshape", "Resize", "Squeeze", "Transpose", "Unsqueeze"}


def family_of(graph: onnx.GraphProto) -> Family | None:
    """Recognise a family by its layers, since files are renamed and their tensors' names vary."""
    kinds = {node.op_type for node in graph.node}
    if "Softmax" in kinds:  # A Swin trunk, and deformable convolutions in one of their forms.
        return BIREFNET if kinds & {"DeformConv", "GatherND", "GridSample"} else None
    layers = [
        {it.name: list(it.ints) for it in node.attribute}
        for node in graph.node
        if node.op_type == "Conv"
    ]
    if "MaxPool" not in kinds or sum(it.get("dilations") == [8, 8] for it in layers) != 3:
        return None  # Both have three of the blocks RSU-4F. IS-Net first halves the image.
    return ISNET if layers[0].get("strides") == [2, 2] else U2NET


def _ends_in_sigmoid(graph: onnx.GraphProto, output: str) -> bool:
    makers = {name: node for node in graph.node for name in node.output}
    while (node := makers.get(output)) and node.op_type in _RESHAPING:
        output = node.input[0]
    return bool(node and node.op_type == "Sigmoid")


class ForeignModel(Model):
    def __init__(self, name: str, graph: bytes, given: Interface) -> None:
        self._name, self._channels = name, slice(None, None, 1 if given.channels == "rgb" else -1)
        try:
            self._session = session(graph)
        except Exception as error:  # onnxruntime's errors share no other class.
            raise PopoutError(f"cannot load {name}: {error}") from error
        image, *others = self._session.get_inputs()
        if others or len(image.shape) != 4 or image.type not in _TYPES:
            raise PopoutError(f"{name} must take one input: a batch of images in floating point.")
        outputs = [output.name for output in self._session.get_outputs()]
        self._input, self._type = image.name, _TYPES[image.type]
        self._output, self._is_planar = given.output or outputs[0], image.shape[3] != 3
        if self._output not in outputs:
            raise PopoutError(f'{name} has no output "{given.output}", only {", ".join(outputs)}.')

        layers = onnx.load_from_string(graph).graph
        family = family_of(layers)
        ends_in_sigmoid = _ends_in_sigmoid(layers, self._output)
        self._is_logits = not ends_in_sigmoid if given.logits is None else given.logits
        if given.mean and given.std:
            self._levels = Family(0, given.mean, given.std)
        elif family:
            self._levels = family
        else:
            raise self._needs("mean and std")
        height, width = image.shape[2:] if self._is_planar else image.shape[1:3]
        if isinstance(width, int) and isinstance(height, int):
            self._shape = width, height
        elif size := given.size or (family and family.side):
            self._shape = (size, size) if isinstance(size, int) else size
        else:
            raise self._needs("size")
        self.size = max(self._shape)

    def _needs(self, settings: str) -> PopoutError:
        return PopoutError(
            f"{self._name} is not of the families of U2-Net, IS-Net or BiRefNet. "
            f"Give its {settings} in {self._name[:-5]}.toml, beside it."
        )

    def saliency(self, photo: Photo) -> Grey:
        feed = {self._input: self._batch(resize(photo.preview(self.size), *self._shape))}
        try:
            (batch,) = self._session.run([self._output], feed)
        except Exception as error:
            raise PopoutError(f"{self._name} failed: {error}") from error
        found = np.squeeze(batch).astype(np.float32)
        if found.ndim != 2:
            raise PopoutError(f"{self._name} gives the shape {batch.shape}, which is not one map.")
        return to_levels(expit(found) if self._is_logits else found)

    def _batch(self, pixels: Pixels) -> Array:
        _, mean, std, stretches = self._levels
        white = max(int(pixels.max()), 1) if stretches else 255
        scaled = (pixels[..., self._channels] / white - np.array(mean)) / np.array(std)
        return np.ascontiguousarray(
            (scaled.transpose(2, 0, 1) if self._is_planar else scaled)[None], self._type
        )


def open_foreign(folder: ModelFolder, open_backend: OpenBackend) -> ForeignModel:
    (name,) = folder.config.files
    return ForeignModel(name, folder.read(name), Interface(**folder.config.recipe["interface"]))
