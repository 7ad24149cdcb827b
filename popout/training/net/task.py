"""The stage that fits a saliency network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch

from popout.models.card import headline
from popout.ops.arrays import Grey, Pixels
from popout.ops.image import resize
from popout.ops.metrics import MetricAccumulator, measure
from popout.ops.net.adapters import Adapted, adapter_factors
from popout.ops.net.augment import augment, augment_at, random_crop
from popout.ops.net.backbone import Factors
from popout.ops.net.distillation import Distilled
from popout.ops.net.networks import Network
from popout.ops.net.settings import AdapterConfig, DistillationConfig, TrainConfig
from popout.ops.net.trainable import TrainableModule
from popout.ops.photo import Photo
from popout.storage.location import Location
from popout.storage.tables import column_array, read_table
from popout.training import fitting
from popout.training.loop import Batch
from popout.training.net.features import cached_inputs
from popout.training.net.start import starting_network, starting_transformer
from popout.training.net.teacher import Teacher
from popout.training.run import WorkerResources
from popout.training.samples import decode_scene, read_shard, shard_samples
from popout.training.stages import Stage
from popout.training.trainer import Trainer
from popout.training.weights import fitted_weights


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
    teacher: Teacher | None = None,
    *,
    resources: Callable[[], WorkerResources],
) -> dict[str, Any]:
    """Fit on the samples and on those that are `added`, and validate on the samples' own part."""
    task = NetTask([Source(samples, features), *added], start, schedule, teacher)
    return fitting.fit(folder, task, workers, resources=resources)


def fitted_network(start: Stage, fitted: Stage) -> tuple[Network, dict[str, Factors]]:
    """Load a fit without what only training needs. Adapters are added in, and also returned."""
    weights, network = fitted_weights(fitted), starting_network(start)
    own = {name: weights.get(f"network.{name}", weights.get(name)) for name in network.state_dict()}
    for name, pair in (factors := adapter_factors(weights)).items():
        own[name] = torch.tensor(pair.added_to(weights[f"network.{name}"].numpy()))
    network.load_state_dict(own)
    return network, factors


@dataclass(frozen=True)
class NetTask:
    """The `TrainTask` of a saliency network."""

    sources: list[Source]
    start: Stage
    schedule: TrainConfig
    teacher: Teacher | None = None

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

    def network(self) -> TrainableModule:
        schedule = self.schedule
        if isinstance(schedule, AdapterConfig):
            return Adapted(starting_transformer(self.start), schedule.rank, schedule.tuned_blocks)
        if isinstance(schedule, DistillationConfig):
            assert self.teacher
            student = starting_transformer(self.start)
            return Distilled(student, self.teacher.load(), schedule.features)
        return starting_network(self.start)

    def read(self, file: str) -> pa.Table:
        number, _, file = file.partition(":")
        samples, features = self.sources[int(number)]
        return read_table(features.folder / file) if features else read_shard(samples.folder / file)

    def batch(self, rows: pa.Table, rng: np.random.Generator) -> Batch:
        size = self._size
        if self._is_cached:
            return cached_inputs(rows, size), column_array(rows["mask"], np.uint8, size, size)
        if self.teacher:
            lessons = [self._lesson(row, rng) for row in rows.to_pylist()]
            *inputs, masks = map(np.stack, zip(*lessons, strict=True))
            return inputs, masks
        views = [
            augment(*decode_scene(row, self.schedule.empty_scenes, rng), size, rng)
            for row in rows.to_pylist()
        ]
        images, masks = map(np.stack, zip(*views, strict=True))
        return (images,), masks

    def _lesson(
        self, row: dict[str, Any], rng: np.random.Generator
    ) -> tuple[Pixels, Pixels, np.bool_, Grey]:
        """Make a view for the student and for the teacher. Say whether its mask means anything."""
        assert self.teacher
        assert isinstance(self.schedule, DistillationConfig)
        is_cropped = rng.random() < self.schedule.crops
        if has_mask := bool(row["mask"]) and not is_cropped:
            image, mask = decode_scene(row, self.schedule.empty_scenes, rng)
        else:
            image = Photo(row["image"]).colours()[0]
            image = random_crop(image, rng) if is_cropped else image
            mask = np.zeros(image.shape[:2], np.uint8)
        sizes = self._size, self.teacher.architecture.size
        (own, teachers), mask = augment_at(image, mask, sizes, rng)
        return own, teachers, np.bool_(has_mask), mask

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
