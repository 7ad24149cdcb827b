"""The loop that fits any network, on the workers of Ray Train."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import cv2
import numpy as np
import pyarrow as pa
import ray
import ray.train
import ray.train.torch
import safetensors.torch
import torch
from numpy.typing import NDArray
from pyarrow.fs import FSSpecHandler, PyFileSystem

from popout.errors import PopoutError
from popout.executors.nodes import on_cpu_nodes
from popout.executors.probe import require_version
from popout.ops.net.settings import MuonConfig, TrainConfig
from popout.ops.net.trainable import TrainableModule
from popout.storage.location import Location, prefetch
from popout.storage.urls import without_secrets
from popout.training.dataloader import worker_batches
from popout.training.run import WorkerResources
from popout.training.stages import Stage
from popout.training.trainer import Trainer, checkpoint_weights, is_muon_checkpoint
from popout.version import __version__

logger = logging.getLogger(__name__)

Batch = tuple[Sequence[NDArray[Any]], NDArray[Any]]
"""A network's inputs, and their targets from 0 to 255."""
Network = TypeVar("Network", bound=torch.nn.Module)

_RESTARTS = 5
"""After a lost worker. Spot nodes that give notice are not counted."""
_WEIGHTS = "weights.safetensors"
_CHECKPOINT = "checkpoint.safetensors"
_SCORES = "scores.json"


class TrainTask(Protocol):
    """What is particular to one kind of network. It is sent to every worker."""

    @property
    def shards(self) -> tuple[list[str], int]:
        """The names of the training shards, for `read`, and how many samples they hold in all."""

    @property
    def schedule(self) -> TrainConfig: ...

    def network(self) -> TrainableModule:
        """Build the network with its starting weights."""

    def read(self, file: str) -> pa.Table:
        """Read a row for each sample of one training shard."""

    def batch(self, rows: pa.Table, rng: np.random.Generator) -> Batch: ...

    def validate(self, trainer: Trainer) -> tuple[dict[str, float], str]:
        """Score the validation samples, as numbers and as a line for the log."""


def download(make: Callable[[], Network], name: str) -> Network:
    """Build a network with its pretrained trunk, and name the trunk if that cannot be had."""
    try:
        return make()
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise PopoutError(
            f"cannot get the trunk {name} from its publisher or the local cache: {error}"
        ) from error


def store_weights(folder: Location, network: torch.nn.Module) -> None:
    weights = {name: value.contiguous() for name, value in network.state_dict().items()}
    (folder / _WEIGHTS).write(safetensors.torch.save(weights))


def with_stored_weights(network: Network, start: Stage) -> Network:
    network.load_state_dict(safetensors.torch.load((start.folder / _WEIGHTS).read()))
    return network


def has_optimiser_of(schedule: TrainConfig, folder: Location) -> bool:
    """Tell whether a fit's folder has a checkpoint from the optimiser that `schedule` asks for."""
    file = folder / _CHECKPOINT
    return file.exists() and is_muon_checkpoint(file.read()) == isinstance(schedule, MuonConfig)


def with_fitted_weights(network: Network, fitted: Stage) -> Network:
    checkpoint = (fitted.folder / fitted.result["checkpoint"]).read()
    network.load_state_dict(checkpoint_weights(checkpoint))
    return network


def fit(
    folder: Location,
    task: TrainTask,
    workers: int,
    *,
    resources: Callable[[], WorkerResources],
) -> dict[str, Any]:
    """Train, or go on from the last epoch. Returns the final checkpoint's path and scores.

    `workers` multiplies the batch, and so names the stage.
    """
    cores, gpu = resources()
    place = {} if gpu else on_cpu_nodes()
    job = _Job(folder, task, cores, __version__)
    trainer = ray.train.torch.TorchTrainer(
        lambda: job.train(),
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers,
            use_gpu=gpu,
            resources_per_worker={"CPU": cores} | place.get("resources", {}),
            label_selector=place.get("label_selector"),
        ),
        run_config=ray.train.RunConfig(
            name="run",
            storage_path=folder.path,
            storage_filesystem=None if folder.is_local else PyFileSystem(FSSpecHandler(folder.fs)),
            failure_config=ray.train.FailureConfig(max_failures=_RESTARTS),
        ),
    )
    with ThreadPoolExecutor(1) as relay:
        ended = threading.Event()
        relay.submit(_relay_log, folder / "log.json", ended)
        try:
            trainer.fit()
        except ray.train.TrainingFailedError as error:
            raise PopoutError(
                f"training failed; the same command goes on from the last epoch.\n"
                f"{without_secrets(str(error))}"
            ) from error
        finally:
            ended.set()
    return {"checkpoint": _CHECKPOINT, "validation": (folder / _SCORES).read_json()}


def _relay_log(log: Location, ended: threading.Event) -> None:
    """Pass on the first worker's lines. Ray's own relay would bring its chatter with them."""
    relayed, last = 0, False
    while not last:
        last = ended.wait(1)
        lines = log.read_json() if log.exists() else []
        for line in lines[relayed:]:
            logger.info(line)
        relayed = len(lines)


@dataclass(frozen=True)
class _Job:
    """What each worker of Ray Train does."""

    folder: Location
    task: TrainTask
    threads: int
    version: str

    def train(self) -> None:
        context, schedule = ray.train.get_context(), self.task.schedule
        require_version(self.version)
        torch.set_num_threads(self.threads)
        cv2.setNumThreads(1)
        share = self.task.shards[1] // context.get_world_size()
        batch = min(schedule.batch, share)
        steps = share // batch
        trainer = Trainer(
            self.task.network(),
            schedule,
            steps * schedule.epochs,
            ray.train.torch.get_device(),
            ray.train.torch.prepare_model,
        )
        if (self.folder / _CHECKPOINT).exists():
            trainer.restore((self.folder / _CHECKPOINT).read())
            self._log(f"continuing after epoch {trainer.step // steps}")

        for epoch in range(trainer.step // steps + 1, schedule.epochs + 1):
            torch.manual_seed(schedule.seed + epoch)  # For dropout, which AlexNet has.
            losses, began, logged = [], time.monotonic(), time.monotonic()
            for inputs, targets in self._batches(
                epoch, batch, steps, trainer.device.type == "cuda"
            ):
                losses.append(trainer.fit_batch(inputs, targets))
                if time.monotonic() - logged > 60:
                    logged = time.monotonic()
                    rate = len(losses) * batch * context.get_world_size() / (logged - began)
                    self._log(
                        f"epoch {epoch}, step {len(losses)}/{steps}: "
                        f"loss {np.mean(losses[-100:]):.3f}, {rate:.1f} images/s"
                    )
            self._finish_epoch(trainer, epoch, float(np.mean(losses)))

    def _batches(self, epoch: int, batch: int, steps: int, on_gpu: bool) -> Iterator[Batch]:
        task, context = self.task, ray.train.get_context()
        seed, rank = [task.schedule.seed, epoch], context.get_world_rank()
        files, rng = task.shards[0], np.random.default_rng(seed)
        tables = worker_batches(task.read, files, rank, context.get_world_size(), batch, rng)

        def make(numbered: tuple[int, pa.Table]) -> Batch:
            return task.batch(numbered[1], np.random.default_rng([*seed, rank, numbered[0]]))

        # Beside a GPU the cores are free to prepare the next batches.
        return prefetch(make, zip(range(steps), tables, strict=False), self.threads * on_gpu)

    def _finish_epoch(self, trainer: Trainer, epoch: int, loss: float) -> None:
        """Validate, and replace the checkpoint by one write.

        Ray Train's own bookkeeping takes several, and a kill between them can strand the run.
        """
        if ray.train.get_context().get_world_rank() != 0:
            return
        scores, summary = self.task.validate(trainer)
        (self.folder / _SCORES).write_json({"epoch": epoch, "loss": loss, **scores})
        (self.folder / _CHECKPOINT).write(trainer.checkpoint())
        self._log(f"epoch {epoch}/{self.task.schedule.epochs}: loss {loss:.3f}; {summary}")

    def _log(self, line: str) -> None:
        if ray.train.get_context().get_world_rank() == 0:
            log = self.folder / "log.json"
            log.write_json([*(log.read_json() if log.exists() else []), line])
