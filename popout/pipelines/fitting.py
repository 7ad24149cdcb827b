"""Fitting the saliency network: Ray Data feeds the workers of Ray Train."""

import itertools
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyarrow as pa
import ray
import ray.data
import ray.train
import ray.train.torch
import safetensors.torch
import torch
from pyarrow.fs import FSSpecHandler, PyFileSystem

from popout.errors import PopoutError
from popout.models.card import headline
from popout.models.registry import ModelFolder
from popout.ops.arrays import Grey, Pixels
from popout.ops.image import resize
from popout.ops.metrics import Tally, measure
from popout.ops.net.augment import empty_scene, vary
from popout.ops.net.export import load_weights
from popout.ops.net.network import SaliencyNet
from popout.ops.net.settings import Architecture, Schedule
from popout.ops.net.training import Trainer, trunk_features
from popout.pipelines.samples import decode_sample, name_hash, read_shard, validation_samples
from popout.runtime.stages import Stage
from popout.runtime.storage import Location
from popout.runtime.tables import read_table, write_table

WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"


def store_start(
    folder: Location,
    architecture: Architecture,
    seed: int,
    parent_weights: str | None,
    *,
    parent: ModelFolder | None,
) -> dict[str, Any]:
    """Store the weights that training starts from, so that no worker has to download any."""
    torch.manual_seed(seed)
    try:
        network = SaliencyNet(architecture, pretrained=parent is None)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise PopoutError(
            f"cannot get the trunk {architecture.trunk} from huggingface.co or its cache: {error}"
        ) from error
    if parent:
        load_weights(network, parent.graph)
    weights = {name: value.contiguous() for name, value in network.state_dict().items()}
    (folder / WEIGHTS).write(safetensors.torch.save(weights))
    return {"architecture": asdict(architecture), "parent": parent_weights}


def starting_network(start: Stage) -> SaliencyNet:
    """The network that the `start` stage stored."""
    network = SaliencyNet(Architecture.from_json(start.result["architecture"]))
    network.load_state_dict(safetensors.torch.load((start.folder / WEIGHTS).read()))
    return network


def cache_features(
    folder: Location, samples: Stage, start: Stage, empty_scenes: float
) -> dict[str, Any]:
    """Run the frozen trunk over the training samples, once for all epochs."""

    def store(shard: dict[str, Any]) -> dict[str, Any]:
        if not (folder / shard["file"]).exists():
            network = starting_network(start).eval()
            size, rows = network.architecture.size, []
            for row in read_shard(samples.folder / shard["file"]).to_pylist():
                rng = np.random.default_rng(name_hash(row["name"]))
                image, mask = (
                    resize(layer, size, size) for layer in _scene(row, empty_scenes, rng)
                )
                features = trunk_features(network, image[None])
                rows.append(
                    {
                        "image": image.tobytes(),
                        "mask": mask.tobytes(),
                        "features": features.tobytes(),
                    }
                )
            schema = pa.schema(dict.fromkeys(("image", "mask", "features"), pa.binary()))
            write_table(folder / shard["file"], pa.Table.from_pylist(rows, schema))
        return shard

    _shards(samples).map(store).materialize()
    return {}


def fit(
    folder: Location,
    samples: Stage,
    start: Stage,
    features: Stage | None,
    schedule: Schedule,
    workers: int,
    *,
    cores: int,
    say: Callable[[str], None],
) -> dict[str, Any]:
    """Train, or go on from the last epoch. Returns the final checkpoint's path and scores."""

    def read(batch: dict[str, Any]) -> pa.Table:
        file = batch["file"][0]
        return read_table(features.folder / file) if features else read_shard(samples.folder / file)

    # Materialised first: lazy reads would wait for ever for the CPUs that the workers hold.
    dataset = _shards(samples).map_batches(read, batch_size=1).materialize()
    gpu = ray.cluster_resources().get("GPU", 0) >= workers and torch.cuda.is_available()
    threads = min(cores // workers, 16)
    job = _Job(folder, samples, start, schedule, threads)
    trainer = ray.train.torch.TorchTrainer(
        lambda: job.train(),
        datasets={"training": dataset},
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers, use_gpu=gpu, resources_per_worker={"CPU": threads}
        ),
        run_config=ray.train.RunConfig(
            name="run",
            storage_path=folder.path,
            storage_filesystem=None if folder.is_local else PyFileSystem(FSSpecHandler(folder.fs)),
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=2),
        ),
    )
    with ThreadPoolExecutor(1) as relay:
        ended = threading.Event()
        relay.submit(_relay_log, folder / "log.json", say, ended)
        try:
            result = trainer.fit()
        except ray.train.TrainingFailedError as error:
            raise PopoutError(
                f"training failed; the same command goes on from the last epoch.\n{error}"
            ) from error
        finally:
            ended.set()
    assert result.checkpoint is not None
    assert result.metrics is not None
    return {
        "checkpoint": f"run/{Path(result.checkpoint.path).name}/{CHECKPOINT}",
        "validation": result.metrics,
    }


def _relay_log(log: Location, say: Callable[[str], None], ended: threading.Event) -> None:
    """Pass on the first worker's lines. Ray's own relay would bring its chatter with them."""
    said, last = 0, False
    while not last:
        last = ended.wait(1)
        lines = log.read_json() if log.exists() else []
        for line in lines[said:]:
            say(line)
        said = len(lines)


def _shards(samples: Stage) -> ray.data.Dataset:
    files = samples.result["training"]["files"]
    return ray.data.from_items([{"file": file} for file in files], override_num_blocks=len(files))


def _scene(
    row: dict[str, Any], empty_scenes: float, rng: np.random.Generator
) -> tuple[Pixels, Grey]:
    image, mask = decode_sample(row["image"], row["mask"])
    return empty_scene(image, mask, rng) if rng.random() < empty_scenes else (image, mask)


@dataclass(frozen=True)
class _Job:
    """What each worker of Ray Train does."""

    folder: Location
    samples: Stage
    start: Stage
    schedule: Schedule
    threads: int

    def train(self) -> None:
        context, schedule = ray.train.get_context(), self.schedule
        torch.set_num_threads(self.threads)
        cv2.setNumThreads(1)
        share = self.samples.result["training"]["samples"] // context.get_world_size()
        batch = min(schedule.batch, share)
        steps = share // batch
        network = starting_network(self.start)
        trainer = Trainer(
            network,
            schedule,
            steps * schedule.epochs,
            ray.train.torch.get_device(),
            ray.train.torch.prepare_model,
        )
        if checkpoint := ray.train.get_checkpoint():
            with checkpoint.as_directory() as directory:
                trainer.restore(Path(directory, CHECKPOINT).read_bytes())
            self._log(f"continuing after epoch {trainer.step // steps}")

        for epoch in range(trainer.step // steps + 1, schedule.epochs + 1):
            losses, began, logged = [], time.monotonic(), time.monotonic()
            for arrays in self._batches(epoch, batch, network.architecture.size):
                losses.append(trainer.fit_batch(*arrays))
                if time.monotonic() - logged > 60:
                    logged = time.monotonic()
                    rate = len(losses) * batch * context.get_world_size() / (logged - began)
                    self._log(
                        f"epoch {epoch}, step {len(losses)}/{steps}: "
                        f"loss {np.mean(losses[-100:]):.3f}, {rate:.1f} images/s"
                    )
            self._finish_epoch(trainer, epoch, float(np.mean(losses)))

    def _batches(self, epoch: int, batch: int, size: int) -> Iterator[list[Any]]:
        schedule = self.schedule
        rng = np.random.default_rng(
            [schedule.seed, epoch, ray.train.get_context().get_world_rank()]
        )
        for table in ray.train.get_dataset_shard("training").iter_batches(
            batch_size=batch,
            batch_format="pyarrow",
            drop_last=True,
            local_shuffle_buffer_size=512 if schedule.frozen else 4096,
            local_shuffle_seed=int(rng.integers(2**31)),
        ):
            if schedule.frozen:
                layouts = {
                    "image": (np.uint8, (size, size, 3)),
                    "mask": (np.uint8, (size, size)),
                    "features": (np.float16, ((size // 16) ** 2, -1)),
                }
                yield [
                    np.frombuffer(b"".join(table[name].to_pylist()), dtype).reshape(batch, *shape)
                    for name, (dtype, shape) in layouts.items()
                ]
            else:
                views = [
                    vary(*_scene(row, schedule.empty_scenes, rng), size, rng)
                    for row in table.to_pylist()
                ]
                yield [np.stack(layer) for layer in zip(*views, strict=True)]

    def _finish_epoch(self, trainer: Trainer, epoch: int, loss: float) -> None:
        if ray.train.get_context().get_world_rank() != 0:
            ray.train.report({})
            return
        size, tally = trainer.network.architecture.size, Tally()
        remaining = validation_samples(self.samples)
        while group := list(itertools.islice(remaining, 16)):
            maps = trainer.predict(np.stack([resize(image, size, size) for _, image, _ in group]))
            for saliency, (_, _, mask) in zip(maps, group, strict=True):
                tally += measure(resize(saliency, *mask.shape[::-1]), mask)
        scores = tally.scores()
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, CHECKPOINT).write_bytes(trainer.checkpoint())
            ray.train.report(
                {"epoch": epoch, "loss": loss, **scores},
                ray.train.Checkpoint.from_directory(directory),
            )
        self._log(f"epoch {epoch}/{self.schedule.epochs}: loss {loss:.3f}; {headline(scores)}")

    def _log(self, line: str) -> None:
        if ray.train.get_context().get_world_rank() == 0:
            log = self.folder / "log.json"
            log.write_json([*(log.read_json() if log.exists() else []), line])
