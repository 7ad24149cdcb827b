"""The stage that runs the fitted network on new views, and keeps what its heads learn from."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from popout.executors.shards import store_shards
from popout.models.config import GRAPH
from popout.ops.arrays import Array, Grey, Pixels
from popout.ops.geometry import SALIENT
from popout.ops.image import resize
from popout.ops.net.augment import augment
from popout.ops.net.export import probe_to_onnx
from popout.ops.net.faces import FaceDetector, close_up
from popout.ops.net.settings import FACE_STRIDE, PATCH
from popout.ops.net.static import Ranges
from popout.ops.net.transformer import SaliencyNet
from popout.storage.location import Location
from popout.storage.tables import column_array, read_table
from popout.training.array_rows import encode_array_rows
from popout.training.net.int8 import open_int8, store_int8
from popout.training.net.task import fitted_network
from popout.training.net.teacher import open_teacher
from popout.training.samples import SHARD, name_hash, shard_samples
from popout.training.scoring import iou
from popout.training.stages import Stage

_COLUMNS = ("tokens", "statistics", "errors", "faces")
_VIEWS_OF_A_SAMPLE = 4
_CLOSE_UPS = 0.3
"""The share of the views with a face that are cropped round it."""


@dataclass(frozen=True)
class FaceLabeller:
    """What says where the faces are: a stored YuNet, or a stored network that has a face map."""

    stage: Stage
    model: str | None = None
    """The network's name, unless it is YuNet."""
    ranges: Ranges | None = None

    def open(self) -> Callable[[Pixels], Grey]:
        if self.model is None:
            return FaceDetector((self.stage.folder / GRAPH).read())
        network = open_teacher(self.stage, self.ranges)
        return lambda image: network(image)[-1]


def store_probes(
    folder: Location,
    start: Stage,
    fitted: Stage,
    sources: list[Stage],
    views: int,
    labeller: FaceLabeller | None,
) -> dict[str, Any]:
    """Probe the network with up to `views` views, and with the first source's validation images.

    The fit saw other views of these samples, so its errors here are more like those in use.
    Pairs that were kept from the fit add views of their own.
    """

    def load() -> SaliencyNet:
        network, _ = fitted_network(start, fitted)
        assert isinstance(network, SaliencyNet)
        return network

    store_int8(folder, load, probe_to_onnx, photos := sources[0])
    validation = {file: photos.folder / file for file in photos.result["validation"]["files"]}
    unseen = [photos.folder / it for it in photos.result.get("unseen", {}).get("files", [])]
    seen = itertools.islice(_training_shards(sources), math.ceil(views / SHARD))
    turns = [*unseen * _VIEWS_OF_A_SAMPLE, *seen]
    training = {f"training/{number:08}.parquet": file for number, file in enumerate(turns)}

    def make(file: str) -> bytes:
        network, rng = open_int8(folder), np.random.default_rng(name_hash(file))
        label, size = labeller and labeller.open(), network.size
        rows = []
        for _, image, mask in shard_samples((training | validation)[file]):
            faces = resize(label(image), *mask.shape[::-1]) if label else np.zeros_like(mask)
            truth = np.dstack([faces, mask])
            if file in training:
                window = close_up(faces, rng) if rng.random() < _CLOSE_UPS else np.s_[:, :]
                image, truth = augment(image[window], truth[window], size, rng)
            rows.append(_row(network(image), resize(truth, size, size)))
        return encode_array_rows(_COLUMNS, rows)

    store_shards(folder, make, [*training, *validation], "probes")
    return {"training": list(training), "validation": list(validation)}


def _training_shards(sources: list[Stage]) -> Iterator[Location]:
    """Yield shards in turn, with two of the first source's for one of each other's."""
    files = [[it.folder / file for file in it.result["training"]["files"]] for it in sources]
    lanes = [files[0][::2], files[0][1::2], *files[1:]]
    mixed = [file for turn in itertools.zip_longest(*lanes) for file in turn if file]
    return iter(mixed * _VIEWS_OF_A_SAMPLE)


def _row(outputs: list[Array], truth: Array) -> tuple[Array, ...]:
    saliency, tokens, statistics = outputs
    patches, cells = len(saliency) // PATCH, len(saliency) // FACE_STRIDE
    wrong = ((saliency >= SALIENT) != (truth[..., 1] >= SALIENT)).astype(np.float32)
    errors = np.r_[1 - iou(saliency, truth[..., 1]), resize(wrong, patches, patches).ravel()]
    faces = resize(truth, cells, cells).transpose(2, 0, 1)
    return tokens, statistics.astype(np.float32), errors.astype(np.float32), faces


@dataclass(frozen=True)
class Probes:
    """Arrays with a row for each view."""

    tokens: Array
    """The trunk's last features, packed."""
    statistics: Array
    """`patch_statistics` of the network's map."""
    errors: Array
    """1 - IoU, and then the share of each patch that is wrong."""
    faces: Array
    """Maps of the faces and of the subject, from 0 to 255."""


def read_probes(probes: Stage, part: str, size: int) -> Probes:
    rows = pa.concat_tables(read_table(probes.folder / file) for file in probes.result[part])
    side, cells = size // PATCH, size // FACE_STRIDE
    return Probes(
        column_array(rows["tokens"], np.int8, side**2, -1),
        column_array(rows["statistics"], np.float32, -1, side, side),
        column_array(rows["errors"], np.float32, -1),
        column_array(rows["faces"], np.uint8, 2, cells, cells),
    )
