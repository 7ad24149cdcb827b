"""The stage that runs a frozen trunk over the samples, once for all epochs."""

from typing import Any

import numpy as np
import pyarrow as pa

from popout.executors.shards import store_shards
from popout.ops.arrays import Array, Grey, Pixels
from popout.ops.image import resize
from popout.ops.net.augment import augment
from popout.ops.net.export import trunk_to_onnx
from popout.ops.net.settings import PATCH
from popout.storage.location import Location
from popout.storage.tables import column_array
from popout.training.array_rows import encode_array_rows
from popout.training.net.int8 import open_int8, store_int8
from popout.training.net.start import starting_transformer
from popout.training.samples import decode_scene, name_hash, read_shard
from popout.training.stages import Stage, Stages

_COLUMNS = ("image", "mask", "features")
_FORMAT = 2
"""Features are a byte each, and the validation images have them too."""


def cached_features(
    stages: Stages, samples: Stage, start: Stage, empty_scenes: float, seed: int | None = None
) -> Stage:
    """Cache the trunk's features. With a `seed`, each training sample is augmented first.

    A cache of an older format is made again under its own name, since the checkpoint's name depends
    on that.
    """

    def run() -> Stage:
        if seed is None:  # Releases before augmentation named the stage without it.
            return stages.run("features", _store, samples, start, empty_scenes)
        return stages.run("features", _store, samples, start, empty_scenes, seed)

    if (features := run()).result.get("format") != _FORMAT:
        features.folder.remove_files()
        features = run()
    return features


def cached_inputs(rows: pa.Table, size: int) -> list[Array]:
    """Turn cached rows into the network's arguments."""
    images = column_array(rows["image"], np.uint8, size, size, 3)
    return [images, column_array(rows["features"], np.int8, (size // PATCH) ** 2, -1)]


def _store(
    folder: Location, samples: Stage, start: Stage, empty_scenes: float, seed: int | None = None
) -> dict[str, Any]:
    """Run the trunk in int8, as when predicting. On a CPU that is also the fastest."""
    store_int8(folder, lambda: starting_transformer(start), trunk_to_onnx, samples)
    training, validation = (samples.result[part]["files"] for part in ("training", "validation"))

    def view(row: dict[str, Any], is_training: bool, size: int) -> tuple[Pixels, Grey]:
        if is_training and seed is not None:
            rng = np.random.default_rng([seed, name_hash(row["name"])])
            return augment(*decode_scene(row, empty_scenes, rng), size, rng)
        image, mask = decode_scene(row, empty_scenes * is_training)
        return resize(image, size, size), resize(mask, size, size)

    def make(file: str) -> bytes:
        trunk, rows = open_int8(folder), read_shard(samples.folder / file).to_pylist()
        views = (view(row, file in training, trunk.size) for row in rows)
        return encode_array_rows(_COLUMNS, ((image, mask, *trunk(image)) for image, mask in views))

    store_shards(folder, make, training + validation, "features")
    return {"format": _FORMAT}
