"""Fitting a network on the workers of Ray Train."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from popout.errors import PopoutError
from popout.executors.nodes import on_cpu_nodes
from popout.executors.notices import post_notices
from popout.executors.probe import require_version
from popout.storage.arrow import arrow_filesystem
from popout.storage.fencing import Claim
from popout.storage.location import Location
from popout.storage.urls import without_secrets
from popout.training.loop import LOG, SCORES, Loop, TrainTask
from popout.training.run import WorkerResources
from popout.training.weights import CHECKPOINT
from popout.version import __version__

logger = logging.getLogger(__name__)

_RESTARTS = 5
"""After a lost worker. Spot nodes that give notice are not counted."""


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
    import ray.train.torch

    def work() -> None:
        require_version(version)
        post_notices()
        context, device = ray.train.get_context(), ray.train.torch.get_device()
        rank, distribute = context.get_world_rank(), ray.train.torch.prepare_model
        claim = Claim(folder / "worker.json")
        if rank == 0:  # It alone writes. One that was cut off must not replace a later checkpoint.
            claim.take()
        Loop(folder.fenced(claim.fence), task, device, cores, rank, workers, distribute).run()

    version, (cores, gpu) = __version__, resources()
    place = {} if gpu else on_cpu_nodes()
    trainer = ray.train.torch.TorchTrainer(
        work,
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers,
            use_gpu=gpu,
            resources_per_worker={"CPU": cores} | place.get("resources", {}),
            label_selector=place.get("label_selector"),
        ),
        run_config=ray.train.RunConfig(
            name="run",
            storage_path=folder.path if folder.is_local else folder.name,
            storage_filesystem=None if folder.is_local else arrow_filesystem(folder.parent),
            failure_config=ray.train.FailureConfig(max_failures=_RESTARTS),
        ),
    )
    with ThreadPoolExecutor(1) as relay:
        ended = threading.Event()
        relay.submit(_relay_log, folder / LOG, ended)
        try:
            trainer.fit()
        except ray.train.TrainingFailedError as error:
            raise PopoutError(
                f"training failed; the same command goes on from the last epoch.\n"
                f"{without_secrets(str(error))}"
            ) from error
        finally:
            ended.set()
    return {"checkpoint": CHECKPOINT, "validation": (folder / SCORES).read_json()}


def _relay_log(log: Location, ended: threading.Event) -> None:
    """Pass on the first worker's lines. Ray's own relay would bring its chatter with them."""
    relayed, last = 0, False
    while not last:
        last = ended.wait(1)
        lines = log.read_json() if log.exists() else []
        for line in lines[relayed:]:
            logger.info(line)
        relayed = len(lines)
