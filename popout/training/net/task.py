"""The stage that fits a saliency network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from popout.models.card import headline
from popout.ops.image import resize
from popout.ops.metrics import MetricAccumulator, measure
from popout.ops.net.augment import augment
from popout.ops.net.networks import Network
from popout.ops.net.settings import TrainConfig
from popout.storage.location import Location
from popout.storage.tables import column_array, read_table
from popout.training import fitting
from popout.training.net.features import cached_inputs
from popout.training.net.start import starting_network
from popout.training.run import WorkerResources
from popout.training.samples import decode_scene, read_shard, shard_samples
from popout.training.stages import Stage
from popout.training.trainer import Trainer


class Source(NamedTuple):
    """Samples to learn from and, for a frozen trunk, its features of them."""

    samples: Stage
    features: Stage | None


def fit(
    folder: Location,
    samples: Stage,
    start: Stage,
    features: Stage | None,
    schedule: TrainConfig,
    workers: int,
    added: Sequence[Source] = (),
    *,
    resources: Callable[[], WorkerResources],
) -> dict[str, Any]:
    """Fit on the samples and on those that are `added`, and validate on the samples' own part."""
    task = _NetTask([Source(samples, features), *added], start, schedule)
    return fitting.fit(folder, task, workers, resources=resources)


@dataclass(frozen=True)
class _NetTask:
    sources: list[Source]
    start: Stage
    schedule: TrainConfig

    @property
    def shards(self) -> tuple[list[str], int]:
        parts = [source.samples.result["training"] for source in self.sources]
        files = [f"{number}:{file}" for number, part in enumerate(parts) for file in part["files"]]
        return files, sum(part["samples"] for part in parts)

    @property
    def _is_cached(self) -> bool:
        return self.sources[0].features is not None

    @property
    def _size(self) -> int:
        return int(self.start.result["architecture"]["size"])

    def network(self) -> Network:
        return starting_network(self.start)

    def read(self, file: str) -> pa.Table:
        number, _, file = file.partition(":")
        samples, features = self.sources[int(number)]
        return read_table(features.folder / file) if features else read_shard(samples.folder / file)

    def batch(self, rows: pa.Table, rng: np.random.Generator) -> fitting.Batch:
        size = self._size
        if self._is_cached:
            return cached_inputs(rows, size), column_array(rows["mask"], np.uint8, size, size)
        views = [
            augment(*decode_scene(row, self.schedule.empty_scenes, rng), size, rng)
            for row in rows.to_pylist()
        ]
        images, masks = map(np.stack, zip(*views, strict=True))
        return (images,), masks

    def validate(self, trainer: Trainer) -> tuple[dict[str, float], str]:
        size, metrics, samples = self._size, MetricAccumulator(), self.sources[0].samples
        for file in samples.result["validation"]["files"]:
            if not (found := list(shard_samples(samples.folder / file))):
                continue
            _, images, masks = zip(*found, strict=True)
            inputs = (
                cached_inputs(self.read(f"0:{file}"), size)
                if self._is_cached
                else [np.stack([resize(image, size, size) for image in images])]
            )
            for start in range(0, len(masks), 16):
                maps = trainer.predict(*(array[start : start + 16] for array in inputs))
                for saliency, mask in zip(maps, masks[start:], strict=False):
                    metrics += measure(resize(saliency, *mask.shape[::-1]), mask)
        return metrics.scores(), headline(metrics.scores())
