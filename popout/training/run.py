"""How every training run begins and ends: checked samples in, a model folder out."""

import functools
import importlib.util
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

from popout.errors import PopoutError
from popout.executors.cluster import ray_session
from popout.executors.devices import Device, select_device
from popout.executors.nodes import may_grow, wait_for_resources
from popout.executors.probe import check_workers
from popout.logs import forward_logs, some_of
from popout.models.card import render_card
from popout.models.config import (
    CARD,
    CONFIG,
    FOREST,
    FUSION,
    GRAPH,
    HEAD,
    ModelConfig,
    identify,
    parse_config,
)
from popout.models.registry import ModelFolder
from popout.sources.pairs import Pair, pair_by_stem
from popout.storage.location import File, Location, Url, storage_errors
from popout.storage.options import GivenOptions
from popout.training.samples import Split, store_samples
from popout.training.stages import Stage, Stages

logger = logging.getLogger(__name__)


def require_torch() -> None:
    if not all(importlib.util.find_spec(name) for name in ("torch", "timm", "onnxscript")):
        raise PopoutError(
            "training needs the `train` extra. In popout's checkout: pip install '.[train]'"
        )


class WorkerResources(NamedTuple):
    """What each worker of Ray Train gets."""

    cores: int
    """The cores of each worker."""
    gpu: bool


@dataclass(frozen=True)
class TrainingRun:
    """The steps that the training of every kind of model shares."""

    kind: str
    data: Location
    out: Location
    pairs: list[Pair]
    unlabelled: list[File]
    """The images without a mask, if a teacher is to label them."""

    @classmethod
    @contextmanager
    def begin(
        cls,
        kind: str,
        data: Url,
        out: Url,
        say: Callable[[str], None] | None,
        verbose: bool,
        options: tuple[GivenOptions, GivenOptions],
        has_teacher: bool = False,
    ) -> Iterator[Self]:
        """Check OUT and pair the images with their masks. Meanwhile the log goes to `say`.

        `options` are those of DATA and of OUT.
        """
        with forward_logs(say, verbose):
            run = cls._checked(
                kind, Location.of(data, options[0]), Location.of(out, options[1]), has_teacher
            )
            with storage_errors(f"train into {run.out}"):
                yield run

    @classmethod
    def _checked(cls, kind: str, source: Location, target: Location, has_teacher: bool) -> Self:
        with storage_errors(f"read {target}"):
            held = _stored_config(target)
            if not (held or (target / "stages").exists()):
                for name in {GRAPH, FOREST, HEAD, FUSION} & {f.path for f in target.files(False)}:
                    raise PopoutError(f"{target / name} is not popout's. Choose another folder.")
        if held and held.kind != kind:
            raise PopoutError(
                f"{target} holds a model from `train {held.kind}`. Choose another folder."
            )
        with storage_errors(f"read {source}"):
            pairing = pair_by_stem(source / "images", source / "masks")
            taught = set(pairing.without_mask if has_teacher else ())
            unlabelled = (
                [it for it in (source / "images").files() if it.path in taught] if taught else []
            )
        for what, names in (
            ("images without a mask", [] if has_teacher else pairing.without_mask),
            ("masks without an image", pairing.without_image),
        ):
            if names:
                logger.info(f"left out, {what}: {some_of(names)}")
        return cls(
            kind, source, target, pairing.pairs, sorted(unlabelled, key=lambda file: file.path)
        )

    @property
    def stages(self) -> Stages:
        return Stages(self.out / "stages")

    @contextmanager
    def on_ray(self, address: str | None, cores: int | None = None) -> Iterator[None]:
        """Use Ray, once its workers are known to see DATA and OUT."""
        with ray_session(cores, address):
            check_workers([self.data], self.out)
            yield

    def request_workers(self, workers: int, device: Device) -> Callable[[], WorkerResources]:
        """Make a function that finds the workers of a fit.

        A cluster is asked only when it is time: GPUs cost money.
        """

        @functools.cache
        def gather() -> WorkerResources:
            gpu, line = select_device(device, True, _try_gpu, workers)
            if workers < 1 or not (cores := wait_for_resources(workers, gpu)):
                kind = "GPU" if gpu else "core"
                raise PopoutError(f"there is no room for {workers} workers: each needs a {kind}.")
            logger.info(line)
            return WorkerResources(cores, gpu)

        if not may_grow():
            gather()
        return gather

    def samples(self, split: Split, side: int) -> Stage:
        """Read every pair, and name those that cannot be used."""
        logger.info(f"preparing {len(self.pairs):,} pairs")
        samples = self.stages.run("samples", store_samples, self.pairs, split, side, data=self.data)
        if problems := samples.result["problems"]:
            logger.info(f"left out, unusable: {some_of(problems)}")
        return samples

    def network(self, model: ModelFolder) -> Stage:
        """Keep the network that this model is built on where every worker can read it."""

        def store(folder: Location, weights: str) -> None:
            (folder / GRAPH).write(model.graph)

        return self.stages.run("network", store, model.config.sha256)

    def publish(
        self,
        files: dict[str, bytes],
        samples: Stage,
        recipe: Any,
        *shaping: str,
        heads: Sequence[str] = (),
        **facts: Any,
    ) -> dict[str, Any]:
        """Write the files that make OUT a model, and return its description.

        `shaping` names the recipe's tables that are read when predicting.
        """
        tables = asdict(recipe)
        description = {
            **identify(self.kind, files, [tables[name] for name in shaping], heads),
            "samples": samples.result["training"]["samples"],
            "recipe": tables,
            **facts,
        }
        for name, content in files.items():
            (self.out / name).write(content)
        card, held = self.out / CARD, _stored_config(self.out)
        own = [render_card(it).encode() for it in (description, held and held.document) if it]
        if not card.exists() or card.read().split() in map(bytes.split, own):
            card.write(own[0])
        else:
            logger.info(
                "%s has text of yours, so it is left. `popout models` prints the new one", card
            )
        (self.out / CONFIG).write_json(description)
        return description


def _try_gpu() -> str | None:
    from popout.training.gpu_trial import try_training

    return try_training()


def _stored_config(folder: Location) -> ModelConfig | None:
    file = folder / CONFIG
    return parse_config(file.read(), str(folder)) if file.exists() else None
