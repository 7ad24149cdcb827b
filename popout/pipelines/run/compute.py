"""Where a run's work is done: here, on a private Ray or on a cluster; on CPUs or on GPUs."""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Self

from popout.errors import PopoutError
from popout.executors.cluster import cluster_address, in_ray, ray_session
from popout.executors.cores import available_cores
from popout.executors.devices import (
    Device,
    check_device,
    has_gpu_driver,
    network_trial,
    select_device,
)
from popout.executors.nodes import on_cpu_nodes
from popout.executors.probe import check_workers
from popout.executors.ray_data import ActorPool
from popout.executors.shards import listing_helpers
from popout.models.escalation import Escalation, in_use
from popout.models.registry import ModelFolder
from popout.pipelines.run.crew import Crew
from popout.pipelines.run.task import Job
from popout.pipelines.run.worker import Part, Worker
from popout.processor.pool import ProcessorPool
from popout.progress import progress
from popout.sources.base import Input, Source
from popout.storage.listing import Helpers
from popout.storage.location import Location
from popout.store.folder import OutputFolder
from popout.store.planner import Plan
from popout.store.schema import RowCounts

logger = logging.getLogger(__name__)

Engine = Literal["auto", "ray", "local"]

RAY_STARTUP_S = 10.0
_SMALL_JOB_S = 30.0
"""Work for each core, below which to start CUDA or reach a cluster is not worth it."""
_IO_PER_IMAGE_S = 1e-3
"""What one process spends on reading an image and storing its results."""


def ray_pays(plan: Plan, cores: int) -> bool:
    """Tell whether a private Ray would be faster, as when one process cannot feed all cores."""
    return plan.tasks * _IO_PER_IMAGE_S > RAY_STARTUP_S + plan.seconds / cores


@dataclass
class Compute:
    """The user's choice of where to run."""

    workers: int | None
    engine: Engine
    device: Device
    address: str | None
    """Of the cluster, if the run is on one."""
    _early: ProcessorPool | None = None
    _device_line: str = ""

    @classmethod
    def choose(
        cls,
        workers: int | None,
        engine: Engine,
        device: Device,
        address: str | None,
        models: Iterable[ModelFolder],
    ) -> Self:
        """Validate the options of `popout run` that have these names."""
        if engine not in ("auto", "ray", "local") or (workers is not None and workers < 1):
            raise PopoutError("--engine is auto, ray or local, and --workers must be above zero.")
        if engine == "local" and address not in (None, "local"):
            raise PopoutError("--engine local runs on this machine, so it takes no --address.")
        cluster = None if engine == "local" else cluster_address(address)
        for model in models:
            device = check_device(device, model)
        return cls(workers, engine, device, cluster)

    def connect(self, stack: ExitStack) -> None:
        """Join the cluster, if there is one. A GPU that was asked for must be there to be had."""
        if self.address:
            stack.enter_context(ray_session(self.workers, self.address))
        if self.device == "cuda":
            select_device("cuda", bool(self.address))

    def helpers(self) -> Helpers | None:
        return listing_helpers() if self.address else None

    def start_early(
        self, stack: ExitStack, model: ModelFolder, timeout: float, escalation: Escalation | None
    ) -> None:
        """Load the model while SOURCE is listed, if the work will probably be on these cores."""
        elsewhere = self.address or self.engine == "ray" or self.device == "cuda"
        models = in_use(model, escalation).values()
        if not (elsewhere or any(it.url or it.backbone_to_fetch for it in models)):
            self._early = ProcessorPool(model, self._cores, False, timeout, escalation)
            stack.callback(self._early.close)
            self._early.start_first()

    @property
    def _cores(self) -> int:
        return min(available_cores(), self.workers or 2**31)  # More would only take turns.

    def work(self, job: Job, plan: Plan, check: Callable[[], None], shown: bool) -> RowCounts:
        """Do the plan's tasks. `check` is called now and then, and may raise to stop them."""
        cores = min(self._cores, plan.tasks)
        small = plan.seconds / cores <= _SMALL_JOB_S and not self.address
        # Only Ray reaches other machines, and more than one GPU.
        reaches = self.address or in_ray() or (self.device != "cpu" and has_gpu_driver())
        worth = (reaches and not small) or ray_pays(plan, cores)
        on_ray = self.engine == "ray" or (self.engine == "auto" and bool(worth))
        with ExitStack() as stack:
            if on_ray:
                stack.enter_context(ray_session(self.workers, self.address or "local"))
                if not (self.address and job.source.needed_by_workers()):  # Else it began so.
                    check_paths(job.source, job.models.values(), job.folder, job.health_probes)
            gpu = self._uses_gpu(job, on_ray, small)
            if self._early and (on_ray or gpu):
                self._early.close()
                self._early = None
            for repository in filter(None, (it.backbone_to_fetch for it in job.models.values())):
                logger.info(
                    "each machine fetches %s from huggingface.co, the first time", repository
                )
            pool = ActorPool.for_work(self.workers, gpu, plan.seconds) if on_ray else None
            wait = job.downloads.patience * job.has_downloads
            seconds = pool.shard_seconds(plan.seconds, wait) if pool else 60 * (cores if gpu else 1)
            shards, counts = dict(plan.store_shards(job.folder, job.run, seconds)), RowCounts()
            logger.debug("%d shards, for %s", len(shards), pool or f"{cores} cores here")
            show = stack.enter_context(progress(plan.tasks, shown))

            def advance(images: int) -> None:
                check()
                show(images)

            if pool:
                job = replace(job, flush_seconds=max(job.flush_seconds, pool.min_interval_s))
                job = replace(job, downloads=job.downloads.shared_by(pool.requested))
                start = partial(_start_worker, job, pool.cores, gpu)
                for name, done in pool.map(start, list(shards)):
                    counts += done
                    advance(shards[name])
            else:
                early, self._early = self._early, None
                worker = (
                    Crew(job, cores)
                    if gpu and cores > 1
                    else Worker(job, early or _sandboxes(job, cores, gpu))
                )
                stack.push(lambda kind, *_: worker.close(wait=kind is not KeyboardInterrupt))
                counts = worker.run(*shards, advance=advance)
            return counts

    def _uses_gpu(self, job: Job, on_ray: bool, small: bool) -> bool:
        if self.device == "cuda" and on_ray == bool(self.address):  # `connect` found it.
            gpu, line = True, "device: cuda"
        else:
            # Beside CPU nodes, a few GPUs would be the slower choice.
            stays = self.device == "auto" and (small or (on_ray and on_cpu_nodes()))
            cores = ActorPool.for_work(self.workers, True, 0).cores if on_ray else self._cores
            trial = network_trial(job.models.values(), cores)
            gpu, line = select_device("cpu" if stays else self.device, on_ray, trial)
        if line != self._device_line:
            logger.info(line)
        self._device_line = line
        return gpu


def _sandboxes(job: Job, cores: int, gpu: bool) -> ProcessorPool:
    return ProcessorPool(job.model, cores, gpu, job.timeout, job.escalation)


def _start_worker(job: Job, cores: int, gpu: bool) -> Callable[[str], RowCounts]:
    if cores > 1:  # Only beside a GPU.
        return Crew(job, cores).run
    worker = Worker(job, _sandboxes(job, cores, gpu))
    return lambda shard: worker.attempt(Part(shard))


def check_paths(
    source: Source,
    models: Iterable[ModelFolder],
    folder: OutputFolder,
    sample: Sequence[Input] = (),
) -> None:
    """Refuse to go on unless Ray's workers see the source, the models and OUT."""
    own = [Location.of(model.own_path) for model in models if model.own_path]
    check_workers(own + source.needed_by_workers(sample), folder.root)
