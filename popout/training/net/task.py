"""The stage that fits a saliency network."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from popout.models.card import headline
from popout.ops.image import resize
from popout.ops.metrics import MetricAccumulator, measure
from popout.ops.net.augment import augment
from popout.ops.net.networks import Network
from popout.ops.net.settings import (
    TrainConfig,
)
from popout.storage.location import Location
from popout.storage.tables import column_array, read_table
from popout.training import fitting
from popout.training.net.features import cached_inputs
from popout.training.net.start import starting_network
from popout.training.run import WorkerResources
from popout.training.samples import (
    decode_scene,
    read_shard,
    shard_samples,
)
from popout.training.stages import Stage
from popout.training.trainer import Trainer


def fit(
    folder: Location,
    samples: Stage,
    start: Stage,
    features: Stage | None,
    schedule: TrainConfig,
    workers: int,
    *,
    resources: Callable[[], WorkerResources],
) -> dict[str, Any]:
    return fitting.fit(
        folder, _NetTask(samples, start, features, schedule), workers, resources=resources
    )


@dataclass(frozen=True)
class _NetTask:
    samples: Stage
    start: Stage
    features: Stage | None
    schedule: TrainConfig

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
            return cached_inputs(rows, size), column_array(rows["mask"], np.uint8, size, size)
        views = [
            augment(*decode_scene(row, self.schedule.empty_scenes, rng), size, rng)
            for row in rows.to_pylist()
        ]
        images, masks = map(np.stack, zip(*views, strict=True))
        return (images,), masks

    def validate(self, trainer: Trainer) -> tuple[dict[str, float], str]:
        size, metrics = self._size, MetricAccumulator()
        for file in self.samples.result["validation"]["files"]:
            if not (found := list(shard_samples(self.samples.folder / file))):
                continue
            _, images, masks = zip(*found, strict=True)
            inputs = (
                cached_inputs(self.read(file), size)
                if self.features
                else [np.stack([resize(image, size, size) for image in images])]
            )
            for start in range(0, len(masks), 16):
                maps = trainer.predict(*(array[start : start + 16] for array in inputs))
                for saliency, mask in zip(maps, masks[start:], strict=False):
                    metrics += measure(resize(saliency, *mask.shape[::-1]), mask)
        return metrics.scores(), headline(metrics.scores())
