"""Where a run's work is done: here, on a private Ray or on a cluster; on CPUs or on GPUs."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Literal, Self

from popout import progress as display
from popout.errors import PopoutError
from popout.executors import ray_data as engines
from popout.executors.cluster import cluster_address, in_ray, ray_session
from popout.executors.cores import available_cores
from popout.executors.devices import Device, check_device, has_gpu_driver, select_device
from popout.executors.nodes import on_cpu_nodes
from popout.executors.probe import check_workers
from popout.models.registry import ModelFolder
from popout.models.source import ModelSource
from popout.pipelines.run.task import Job
from popout.sources.inputs import Input
from popout.sources.source import Source
from popout.storage.location import Location
from popout.store.folder import Output
from popout.store.planner import Plan
from popout.store.schema import Outcomes

Engine = Literal["auto", "ray", "local"]

_SHORT = 30.0
"""Seconds of work for each core, below which to start CUDA or reach a cluster is not worth it."""
RAY_STARTUP_S = 10.0
_FEEDING = 1e-3
"""Seconds that one process spends on reading an image and storing its results."""


def ray_pays(plan: Plan, cores: int) -> bool:
    """A private Ray ends a job sooner only when one process cannot feed all the cores."""
    return plan.tasks * _FEEDING > RAY_STARTUP_S + plan.seconds / cores


@dataclass(frozen=True)
class Compute:
    workers: int | None
    engine: Engine
    device: Device
    address: str | None
    """Of the cluster, if the run is on one."""
    shown: bool

    @classmethod
    def choose(
        cls,
        workers: int | None,
        engine: Engine,
        device: Device,
        address: str | None,
        model: ModelFolder,
        shown: bool,
    ) -> Self:
        check_device(device)
        if engine not in ("auto", "ray", "local") or (workers is not None and workers < 1):
            raise PopoutError("--engine is auto, ray or local, and --workers must be above zero.")
        if engine == "local" and address not in (None, "local"):
            raise PopoutError("--engine local runs on this machine, so it takes no --address.")
        if model.architecture is None:
            if device == "cuda":
                raise PopoutError(
                    f"{model.name} has its own backbone, which runs only with --device cpu."
                )
            device = "cpu"
        return cls(
            workers, engine, device, None if engine == "local" else cluster_address(address), shown
        )

    def say(self, line: str) -> None:
        if self.shown:
            display.say(line)

    def connect(self, stack: ExitStack) -> None:
        """Join the cluster, if there is one. A GPU that was asked for must be there to be had."""
        if self.address:
            stack.enter_context(ray_session(self.workers, self.address))
        if self.device == "cuda":
            select_device("cuda", bool(self.address), self.say)

    def check_workers(
        self, source: Source, model: ModelSource, output: Output, listed: Sequence[Input] = ()
    ) -> None:
        """Workers never read a manifest, so a few of the inputs that it `listed` stand for it."""
        reads = [Location.of(model.own_path)] if model.own_path else []
        if source.is_manifest:
            reads += [source.locate(item.origin) for item in listed if item.size > 0][:3]
        else:
            reads.append(source.root / source.file.path if source.file else source.root)
        check_workers(reads, output.root, self.say)

    def work(self, job: Job, plan: Plan, check: Callable[[], None]) -> Outcomes:
        # More workers than cores would only take turns.
        cores = (
            1 if plan.tasks == 1 else min(available_cores(), self.workers or plan.tasks, plan.tasks)
        )
        small = plan.seconds / cores <= _SHORT and not self.address
        # Only Ray reaches other machines, and more than one GPU.
        reaches = self.address or in_ray() or (self.device != "cpu" and has_gpu_driver())
        worth = (reaches and not small) or ray_pays(plan, cores)
        on_ray = self.engine == "ray" or (self.engine == "auto" and bool(worth))
        with ExitStack() as stack:
            if on_ray:
                stack.enter_context(ray_session(self.workers, self.address or "local"))
                if job.source.is_manifest or not self.address:  # Else the run began with this.
                    self.check_workers(job.source, job.model, job.output, job.witnesses)
            # Beside CPU nodes, a few GPUs would be the slower choice.
            stays = self.device == "auto" and (small or (on_ray and on_cpu_nodes()))
            if self.device == "cuda" and on_ray == bool(self.address):  # `connect` found it.
                gpu, line = True, "device: cuda"
            else:
                gpu, line = select_device("cpu" if stays else self.device, on_ray, self.say)
            self.say(line)
            if repository := job.model.folder.to_fetch:
                self.say(f"each machine fetches {repository} from huggingface.co, the first time")
            pool = engines.Pool.fit(self.workers, gpu, plan.seconds) if on_ray else None
            shards = plan.store_shards(
                job.output, job.run, pool.shard_seconds(plan.seconds) if pool else 60
            )
            show = stack.enter_context(display.progress(plan.tasks, self.shown))

            def advance(images: int) -> None:
                check()
                show(images)

            if pool:
                job = replace(job, flush_seconds=max(job.flush_seconds, pool.pace))
                return engines.run_on_ray(job, shards, pool, advance)
            return engines.run_here(job, shards, cores, gpu, advance)
