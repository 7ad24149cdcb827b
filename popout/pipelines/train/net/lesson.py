"""The stages that fit a saliency network: its start, a frozen trunk's features, and the fit."""

import itertools
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from popout.models.card import headline
from popout.models.registry import ModelFolder
from popout.ops.arrays import Array
from popout.ops.image import resize
from popout.ops.metrics import Tally, measure
from popout.ops.net.augment import vary
from popout.ops.net.networks import Network, build
from popout.ops.net.settings import AnyArchitecture, Schedule, architecture_from_json
from popout.ops.net.training import Trainer, trunk_features
from popout.ops.net.transformer import SaliencyNet
from popout.ops.net.weights import load_weights
from popout.pipelines.train import fitting
from popout.pipelines.train.course import Team
from popout.pipelines.train.samples import (
    decode_scene,
    read_shard,
    shard_samples,
    validation_samples,
)
from popout.runtime.progress import Say
from popout.runtime.shards import store_shards
from popout.runtime.stages import Stage
from popout.runtime.storage import Location
from popout.runtime.tables import array_column, column_array, encode_table, read_table


def store_start(
    folder: Location,
    architecture: AnyArchitecture,
    seed: int,
    parent_weights: str | None,
    *,
    parent: ModelFolder | None,
) -> dict[str, Any]:
    """Store the weights that training starts from, so that no worker has to download any."""
    torch.manual_seed(seed)
    network = fitting.download(lambda: build(architecture, parent is None), architecture.trunk)
    if parent:
        load_weights(network, parent.graph)
    fitting.store_weights(folder, network)
    return {"architecture": asdict(architecture), "parent": parent_weights}


def starting_network(start: Stage) -> Network:
    network = build(architecture_from_json(start.result["architecture"]))
    return fitting.with_stored_weights(network, start)


def cache_features(
    folder: Location, samples: Stage, start: Stage, empty_scenes: float, *, say: Say
) -> dict[str, Any]:
    """Run the frozen trunk over the training samples, once for all epochs."""

    def make(file: str) -> bytes:
        network = starting_network(start).eval()
        assert isinstance(network, SaliencyNet)
        size = network.architecture.size
        columns: dict[str, list[Array]] = {"image": [], "mask": [], "features": []}
        for _, *scene in shard_samples(samples.folder / file, empty_scenes):
            image, mask = (resize(layer, size, size) for layer in scene)
            arrays = image, mask, trunk_features(network, image[None])
            for column, array in zip(columns.values(), arrays, strict=True):
                column.append(array)
        return encode_table(
            pa.table({name: array_column(arrays) for name, arrays in columns.items()})
        )

    store_shards(folder, make, samples.result["training"]["files"], "features", say)
    return {}


def fit(
    folder: Location,
    samples: Stage,
    start: Stage,
    features: Stage | None,
    schedule: Schedule,
    workers: int,
    *,
    team: Callable[[], Team],
    say: Say,
) -> dict[str, Any]:
    return fitting.fit(
        folder, _Lesson(samples, start, features, schedule), workers, team=team, say=say
    )


@dataclass(frozen=True)
class _Lesson:
    samples: Stage
    start: Stage
    features: Stage | None
    schedule: Schedule

    @property
    def _size(self) -> int:
        return int(self.start.result["architecture"]["size"])

    def network(self) -> Network:
        return starting_network(self.start)

    def read(self, file: str) -> pa.Table:
        if self.features:
            return read_table(self.features.folder / file)
        return read_shard(self.samples.folder / file)

    def batch(self, rows: pa.Table, rng: np.random.Generator) -> fitting.Batch:
        size = self._size
        if self.features:
            images = column_array(rows["image"], np.uint8, size, size, 3)
            features = column_array(rows["features"], np.float16, (size // 16) ** 2, -1)
            return (images, features), column_array(rows["mask"], np.uint8, size, size)
        views = [
            vary(*decode_scene(row, self.schedule.empty_scenes, rng), size, rng)
            for row in rows.to_pylist()
        ]
        images, masks = map(np.stack, zip(*views, strict=True))
        return (images,), masks

    def validate(self, trainer: Trainer) -> tuple[dict[str, float], str]:
        size, tally, remaining = self._size, Tally(), validation_samples(self.samples)
        while group := list(itertools.islice(remaining, 16)):
            maps = trainer.predict(np.stack([resize(image, size, size) for _, image, _ in group]))
            for saliency, (_, _, mask) in zip(maps, group, strict=True):
                tally += measure(resize(saliency, *mask.shape[::-1]), mask)
        return tally.scores(), headline(tally.scores())
