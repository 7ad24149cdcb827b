"""The epochs that fit any network, as one worker goes through them. It needs no Ray."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import cv2
import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch.utils.data import DataLoader, Dataset

from popout.ops.net.settings import TrainConfig
from popout.ops.net.trainable import TrainableModule
from popout.storage.location import Location, prefetch
from popout.training.dataloader import worker_batches
from popout.training.trainer import Trainer
from popout.training.weights import CHECKPOINT

Batch = tuple[Sequence[NDArray[Any]], NDArray[Any]]
"""A network's inputs, and their targets from 0 to 255."""
_Order = tuple[list[int], pa.Table]
"""The seed of a batch's augmentation, and its rows."""

LOG = "log.json"
SCORES = "scores.json"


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

    def batch(self, rows: pa.Table, rng: np.random.Generator) -> Batch:
        """Make a batch. It may be called in a forked process, so it uses no storage."""

    def validate(self, trainer: Trainer) -> tuple[dict[str, float], str]:
        """Score the validation samples, as numbers and as a line for the log."""


@dataclass(frozen=True)
class Loop:
    """Fits a task into `folder`, or goes on from the checkpoint there."""

    folder: Location
    task: TrainTask
    device: torch.device
    cores: int
    rank: int = 0
    workers: int = 1
    distribute: Callable[[torch.nn.Module], torch.nn.Module] = lambda module: module

    def run(self) -> None:
        schedule = self.task.schedule
        torch.set_num_threads(self.cores)
        cv2.setNumThreads(1)
        share = self.task.shards[1] // self.workers
        batch = min(schedule.batch, share)
        steps = share // batch
        torch.manual_seed(schedule.seed)  # For the weights that only training has.
        network = self.task.network()
        trainer = Trainer(network, schedule, steps * schedule.epochs, self.device, self.distribute)
        if (self.folder / CHECKPOINT).exists():
            trainer.restore((self.folder / CHECKPOINT).read())
            self._log(f"continuing after epoch {trainer.step // steps}")

        epochs = range(trainer.step // steps + 1, schedule.epochs + 1)
        batches = self._batches(self._orders(epochs, batch, steps))
        for epoch in epochs:
            torch.manual_seed(schedule.seed + epoch)  # For dropout, which AlexNet has.
            losses, began, logged = [], time.monotonic(), time.monotonic()
            for inputs, targets in itertools.islice(batches, steps):
                losses.append(trainer.fit_batch(inputs, targets))
                if time.monotonic() - logged > 60:
                    logged = time.monotonic()
                    rate = len(losses) * batch * self.workers / (logged - began)
                    self._log(
                        f"epoch {epoch}, step {len(losses)}/{steps}: "
                        f"loss {np.mean(losses[-100:]):.3f}, {rate:.1f} images/s"
                    )
            self._finish_epoch(trainer, epoch, float(np.mean(losses)))

    def _orders(self, epochs: range, batch: int, steps: int) -> Iterator[_Order]:
        task = self.task
        for epoch in epochs:
            rng = np.random.default_rng(seed := [task.schedule.seed, epoch])
            tables = worker_batches(task.read, task.shards[0], self.rank, self.workers, batch, rng)
            for number, rows in zip(range(steps), tables, strict=False):
                yield [*seed, self.rank, number], rows

    def _batches(self, orders: Iterator[_Order]) -> Iterator[Batch]:
        maker = _BatchMaker(self.task)
        if self.device.type == "cpu":
            return map(maker.__getitem__, orders)
        return in_processes(maker, orders, self.cores)

    def _finish_epoch(self, trainer: Trainer, epoch: int, loss: float) -> None:
        """Validate, and replace the checkpoint by one write.

        Ray Train's own bookkeeping takes several, and a kill between them can strand the run.
        """
        if self.rank != 0:
            return
        scores, summary = self.task.validate(trainer)
        (self.folder / SCORES).write_json({"epoch": epoch, "loss": loss, **scores})
        (self.folder / CHECKPOINT).write(trainer.checkpoint())
        self._log(f"epoch {epoch}/{self.task.schedule.epochs}: loss {loss:.3f}; {summary}")

    def _log(self, line: str) -> None:
        if self.rank == 0:
            log = self.folder / LOG
            log.write_json([*(log.read_json() if log.exists() else []), line])


@dataclass(frozen=True)
class _BatchMaker(Dataset[Batch]):
    task: TrainTask

    def __getitem__(self, order: _Order) -> Batch:
        seed, rows = order
        return self.task.batch(rows, np.random.default_rng(seed))


def in_processes(maker: Dataset[Batch], orders: Iterator[_Order], cores: int) -> Iterator[Any]:
    """Make the batches on the cores beside a GPU. Threads would keep the GIL from its launches.

    The rows are read here, since the clients of object storage do not survive a fork.
    """

    def read(_: None) -> _Order | None:
        order = next(orders, None)
        # A slice would be pickled with the whole of its shard.
        return order and (order[0], order[1].combine_chunks())

    ahead = itertools.takewhile(bool, prefetch(read, itertools.repeat(None), cores, 1))
    return iter(
        DataLoader(
            maker,
            batch_size=None,
            sampler=ahead,
            num_workers=max(1, cores - 1),
            pin_memory=torch.cuda.is_available(),
            multiprocessing_context="fork",
        )
    )
