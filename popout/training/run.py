"""How every training run begins and ends: checked samples in, a model folder out."""

import functools
import importlib.util
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

from popout.errors import PopoutError
from popout.executors.cluster import ray_session
from popout.executors.devices import Device, select_device
from popout.executors.nodes import may_grow, wait_for_resources
from popout.executors.probe import check_workers
from popout.models import registry
from popout.models.card import render_card
from popout.progress import Say
from popout.sources.pairs import Pair, pair_by_stem, some_of
from popout.storage.location import Location, Url, storage_errors
from popout.training.samples import Split, store_samples
from popout.training.stages import Stage, Stages


def require_torch() -> None:
    if not all(importlib.util.find_spec(name) for name in ("torch", "timm", "onnxscript")):
        raise PopoutError(
            "training needs the `train` extra. In popout's checkout: pip install '.[train]'"
        )


class WorkerResources(NamedTuple):
    """The workers of Ray Train."""

    cores: int
    """Of each."""
    gpu: bool


@dataclass(frozen=True)
class TrainingRun:
    kind: str
    data: Location
    out: Location
    pairs: list[Pair]
    say: Say

    @classmethod
    def begin(cls, kind: str, data: Url, out: Url, say: Say) -> Self:
        """Pair the images with their masks, and name those that have no partner."""
        source, target = Location.of(data), Location.of(out)
        with storage_errors(f"read {target}"):
            file = target / registry.DESCRIPTION
            held = registry.describe(file.read(), str(target))["kind"] if file.exists() else kind
        if held != kind:
            raise PopoutError(f"{target} holds a model from `train {held}`. Choose another folder.")
        with storage_errors(f"read {source}"):
            pairing = pair_by_stem(source / "images", source / "masks")
        for what, names in (
            ("images without a mask", pairing.without_mask),
            ("masks without an image", pairing.without_image),
        ):
            if names:
                say(f"left out, {what}: {some_of(names)}")
        return cls(kind, source, target, pairing.pairs, say)

    @property
    def stages(self) -> Stages:
        return Stages(self.out / "stages")

    @contextmanager
    def on_ray(self, address: str | None, cores: int | None = None) -> Iterator[None]:
        """Ray, with workers that are known to see DATA and OUT."""
        with ray_session(cores, address):
            check_workers([self.data], self.out, self.say)
            yield

    def team(self, workers: int, device: Device) -> Callable[[], WorkerResources]:
        """Finds the workers of a fit. A cluster is asked only when it is time: GPUs cost money."""

        @functools.cache
        def gather() -> WorkerResources:
            gpu, line = select_device(device, True, self.say, workers)
            if workers < 1 or not (cores := wait_for_resources(workers, gpu, self.say)):
                kind = "GPU" if gpu else "core"
                raise PopoutError(f"there is no room for {workers} workers: each needs a {kind}.")
            self.say(line)
            return WorkerResources(cores, gpu)

        if not may_grow():
            gather()
        return gather

    def samples(self, split: Split, side: int) -> Stage:
        """Read every pair, and name those that cannot be used."""
        self.say(f"preparing {len(self.pairs):,} pairs")
        samples = self.stages.run(
            "samples", store_samples, self.pairs, split, side, data=self.data, say=self.say
        )
        if problems := samples.result["problems"]:
            self.say(f"left out, unusable: {some_of(problems)}")
        return samples

    def network(self, model: registry.ModelFolder) -> Stage:
        """Keep the network that this model is built on where every worker can read it."""

        def store(folder: Location, weights: str) -> None:
            (folder / registry.GRAPH).write(model.graph)

        return self.stages.run("network", store, model.weights)

    def publish(
        self,
        files: dict[str, bytes],
        samples: Stage,
        recipe: Any,
        *shaping: str,
        **facts: Any,
    ) -> dict[str, Any]:
        """Write the files that make OUT a model, and return its description.

        `shaping` names the recipe's tables that are read when predicting.
        """
        tables = asdict(recipe)
        description = {
            **registry.identify(self.kind, files, [tables[name] for name in shaping]),
            "samples": samples.result["training"]["samples"],
            "recipe": tables,
            **facts,
        }
        for name, content in files.items():
            (self.out / name).write(content)
        (self.out / registry.CARD).write(render_card(description).encode())
        (self.out / registry.DESCRIPTION).write_json(description)
        return description
