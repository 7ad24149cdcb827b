"""The stages that prepare what the shape network learns from: proposals, tokens and patches.

Each stores a file for each shard of samples, with a row for each image.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from popout.executors.shards import store_shards
from popout.models.config import GRAPH
from popout.models.ssd import open_trunk, trunk_tokens
from popout.ops.arrays import Array, Grey, Pixels
from popout.ops.image import working_copy
from popout.ops.ssd.search import selective_search
from popout.ops.ssd.settings import WORKING_SIDE, Patches, Search
from popout.ops.ssd.shapes import encode, relative, whole_image
from popout.storage.location import Location
from popout.storage.tables import array_column, encode_table, read_table
from popout.training.samples import name_hash, shard_samples
from popout.training.stages import Stage

_MAX_PATCHES_PER_IMAGE = 256


def extract_proposals(
    folder: Location, samples: Stage, empty_scenes: float, search: Search
) -> None:
    def extract(file: str) -> dict[str, list[Array]]:
        images = (
            working_copy(image, WORKING_SIDE)
            for _, image, _ in _scenes(samples, file, empty_scenes)
        )
        return {"boxes": [selective_search(pixels, search) for pixels in images]}

    _store(folder, samples, extract, "proposals")


def read_proposals(proposals: Stage, file: str) -> list[Array]:
    """Read each image's boxes, at its working size."""
    rows = read_table(proposals.folder / file)["boxes"].to_pylist()
    return [np.frombuffer(bytearray(row), np.int16).reshape(-1, 4) for row in rows]


def cache_tokens(
    folder: Location, samples: Stage, empty_scenes: float, trunk: Stage, shared: bool, channels: int
) -> None:
    """Run the frozen trunk once for all epochs: the very graph that will predict."""

    def run(file: str) -> dict[str, list[Array]]:
        network = open_trunk((trunk.folder / GRAPH).read(), shared)
        scenes = _scenes(samples, file, empty_scenes)
        return {
            "tokens": [
                trunk_tokens(network, image, channels).astype(np.float16) for _, image, _ in scenes
            ]
        }

    _store(folder, samples, run, "tokens")


def sample_patches(
    folder: Location,
    samples: Stage,
    empty_scenes: float,
    proposals: Stage | None,
    patches: Patches,
    side: int,
) -> dict[str, Any]:
    """Draw each image's boxes, and encode their shapes. Without proposals, the image is the box."""
    images = samples.result["training"]["samples"]
    each = min(math.ceil(patches.count / images), _MAX_PATCHES_PER_IMAGE) if proposals else 1

    def sample(file: str) -> dict[str, list[Array]]:
        found = read_proposals(proposals, file) if proposals else None
        columns: dict[str, list[Array]] = {"boxes": [], "shapes": []}
        for row, (name, _, mask) in enumerate(_scenes(samples, file, empty_scenes)):
            truth = working_copy(mask, WORKING_SIDE)
            rng = np.random.default_rng([patches.seed, name_hash(name)])
            boxes = found[row] if found else whole_image(truth.shape)
            boxes = rng.choice(boxes, each, replace=len(boxes) < each)
            columns["boxes"].append(relative(boxes, truth.shape))
            columns["shapes"].append(encode(truth, boxes, side))
        return columns

    _store(folder, samples, sample, "patches")
    return {"patches": each * images}


def _scenes(samples: Stage, file: str, empty_scenes: float) -> Iterator[tuple[str, Pixels, Grey]]:
    is_training = file in samples.result["training"]["files"]
    return shard_samples(samples.folder / file, empty_scenes * is_training)


def _store(
    folder: Location,
    samples: Stage,
    make: Callable[[str], dict[str, list[Array]]],
    what: str,
) -> None:
    def encoded(file: str) -> bytes:
        return encode_table(
            pa.table({name: array_column(rows) for name, rows in make(file).items()})
        )

    files = samples.result["training"]["files"] + samples.result["validation"]["files"]
    store_shards(folder, encoded, files, what)
