"""The stage that runs a frozen trunk over the samples, once for all epochs."""

from typing import Any

import numpy as np
import pyarrow as pa

from popout.backends.base import Network
from popout.backends.registry import open_backend
from popout.executors.shards import store_shards
from popout.models.config import GRAPH
from popout.ops.arrays import Array
from popout.ops.image import resize
from popout.ops.net.export import trunk_to_onnx
from popout.ops.net.settings import PATCH
from popout.ops.net.transformer import SaliencyNet
from popout.storage.location import Location
from popout.storage.tables import array_column, column_array, encode_table
from popout.training.net.export import in_int8
from popout.training.net.start import starting_network
from popout.training.samples import shard_samples
from popout.training.stages import Stage, Stages

_FORMAT = 2
"""Features are a byte each, and the validation images have them too."""


def cached_features(stages: Stages, samples: Stage, start: Stage, empty_scenes: float) -> Stage:
    """Cache the trunk's features.

    A cache of an older format is made again under its own name, since the checkpoint's name depends
    on that.
    """

    def run() -> Stage:
        return stages.run("features", _store, samples, start, empty_scenes)

    if (features := run()).result.get("format") != _FORMAT:
        features.folder.remove_files()
        features = run()
    return features


def cached_inputs(rows: pa.Table, size: int) -> list[Array]:
    """Turn cached rows into the network's arguments."""
    images = column_array(rows["image"], np.uint8, size, size, 3)
    return [images, column_array(rows["features"], np.int8, (size // PATCH) ** 2, -1)]


def _store(folder: Location, samples: Stage, start: Stage, empty_scenes: float) -> dict[str, Any]:
    """Run the trunk in int8, as when predicting. On a CPU that is also the fastest."""
    graph, ranges = folder / GRAPH, folder / "ranges.json"
    if not ranges.exists():
        folder.remove_files()
        network = starting_network(start)
        assert isinstance(network, SaliencyNet)
        quantised, measured = in_int8(trunk_to_onnx(network), network, samples)
        graph.write(quantised)
        ranges.write_json(measured)
    training, validation = (samples.result[part]["files"] for part in ("training", "validation"))

    def make(file: str) -> bytes:
        trunk = open_backend(Network(graph.read(), ranges=ranges.read_json()))
        columns: dict[str, list[Array]] = {"image": [], "mask": [], "features": []}
        for _, *scene in shard_samples(samples.folder / file, empty_scenes * (file in training)):
            image, mask = (resize(layer, trunk.size, trunk.size) for layer in scene)
            for column, array in zip(columns.values(), (image, mask, *trunk(image)), strict=True):
                column.append(array)
        return encode_table(
            pa.table({name: array_column(arrays) for name, arrays in columns.items()})
        )

    store_shards(folder, make, training + validation, "features")
    return {"format": _FORMAT}
