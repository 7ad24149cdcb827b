"""The steps of `popout train net`: which stages each runs, and under what names."""

import dataclasses
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from popout.errors import PopoutError
from popout.logs import some_of
from popout.models.config import GRAPH, sha256
from popout.models.registry import ModelFolder
from popout.ops.net.faces import FaceDetector
from popout.ops.net.settings import (
    AnyArchitecture,
    Architecture,
    DistillationConfig,
    HeadConfig,
    PrunedArchitecture,
    architecture_from_json,
)
from popout.ops.scenes.settings import Mix
from popout.storage.location import Location, Url, storage_errors
from popout.training.net.export import export
from popout.training.net.features import cached_features
from popout.training.net.heads import fit_heads, fitted_heads
from popout.training.net.mix import store_mix, store_parts
from popout.training.net.probes import FaceLabeller, store_probes
from popout.training.net.recipe import Recipe
from popout.training.net.start import prune_start, store_start
from popout.training.net.task import Source, fit
from popout.training.net.teacher import Teacher, store_labelled, store_unlabelled
from popout.training.run import TrainingRun, WorkerResources
from popout.training.stages import Stage, Stages
from popout.training.weights import has_optimiser_of

logger = logging.getLogger(__name__)


def read_detector(file: Url, recipe: Recipe) -> bytes:
    """Read YuNet's file, and check that it runs and that the recipe has a use for it."""
    if not _has_heads(recipe):
        raise PopoutError("--faces needs a transformer network, with [heads] views above 0.")
    with storage_errors(f"read {Location.of(file)}"):
        graph = Location.of(file).read()
    try:
        FaceDetector(graph)(np.zeros((64, 64, 3), np.uint8))
    except cv2.error as error:
        raise PopoutError(
            f"{Location.of(file)} is not YuNet. --faces takes a file such as yunet_n_320_320.onnx."
        ) from error
    return graph


def _has_heads(recipe: Recipe) -> bool:
    return isinstance(recipe.network, Architecture) and recipe.heads.views > 0


@dataclass(frozen=True)
class NetRun:
    """The training of one network. `train_net` calls the steps in order."""

    run: TrainingRun
    recipe: Recipe
    parent: ModelFolder | None
    workers: int
    teacher: ModelFolder | None = None

    @property
    def _stages(self) -> Stages:
        return self.run.stages

    @property
    def _fits(self) -> Stages:
        accepts = partial(has_optimiser_of, self.recipe.training)
        return dataclasses.replace(self._stages, accepts_format1=accepts)

    @property
    def _caches_features(self) -> bool:
        return self.recipe.training.frozen and isinstance(self.recipe.network, Architecture)

    @property
    def _distils(self) -> bool:
        return isinstance(self.recipe.training, DistillationConfig)

    @property
    def size(self) -> int:
        """The largest side at which any network sees the samples."""
        own = self.recipe.network.size
        return max(own, self._teacher_shape.size) if self._distils else own

    @property
    def _teacher_shape(self) -> Architecture:
        assert self.teacher
        shape = architecture_from_json(self.teacher.config.recipe["network"])
        assert isinstance(shape, Architecture)
        return shape

    def start(self, shape: AnyArchitecture) -> Stage:
        if self.parent and self.parent.config.heads:
            self.run.network(self.parent)  # They are read after the fit, perhaps in a new release.
        origin, seed = self.parent.config.sha256 if self.parent else None, self.recipe.training.seed
        return self._stages.run("start", store_start, shape, seed, origin, parent=self.parent)

    def pruned(self, start: Stage, samples: Stage) -> Stage:
        """Prune the starting weights, if the recipe's network is smaller than they are."""
        shape, whole = self.recipe.network, architecture_from_json(start.result["architecture"])
        if not isinstance(shape, PrunedArchitecture) or shape == whole:
            return start
        logger.info("pruning")
        return self._stages.run("pruned", prune_start, start, samples, shape)

    def scenes(self, samples: Stage) -> list[Stage]:
        mix, size, seed = self.recipe.mix, self.size, self.recipe.training.seed
        if not mix.scenes:
            return []
        logger.info("composing scenes")
        return [self._stages.run("mix", store_mix, samples, mix, size, seed)]

    def without_masks(self) -> list[Stage]:
        """Store the photos that have no mask. A teacher that is not distilled labels them now."""
        photos, data = self.run.unlabelled, self.run.data
        teacher, side = self.teacher, 2 * self.size
        if not (teacher and photos):
            return []
        if self._distils:
            logger.info(f"preparing {len(photos):,} images without a mask")
            stored = self._stages.run("unlabelled", store_unlabelled, photos, side, data=data)
        else:
            logger.info(f"labelling {len(photos):,} images with {teacher.name}")
            arguments = photos, self.run.network(teacher), teacher.config.ranges, side
            stored = self._stages.run("labelled", store_labelled, *arguments, data=data)
        if problems := stored.result["problems"]:
            logger.info(f"left out, unusable: {some_of(problems)}")
        return [stored]

    def validation_parts(self, samples: Stage) -> Stage:
        return self._stages.run("parts", store_parts, samples, self.recipe.network.size)

    def fit(
        self,
        start: Stage,
        samples: Stage,
        added: list[Stage],
        resources: Callable[[], WorkerResources],
    ) -> Stage:
        schedule = self.recipe.training
        if self._caches_features:
            logger.info("caching the trunk's features")
        features = self._features(start, samples, schedule.seed)
        more = [Source(it, self._features(start, it, schedule.seed)) for it in added]
        arguments = samples, start, features, schedule, self.workers, more
        if self.teacher and self._distils:
            teacher = Teacher(self.run.network(self.teacher), self._teacher_shape)
            return self._fits.run("fit", fit, *arguments, teacher, resources=resources)
        return self._fits.run("fit", fit, *arguments, resources=resources)

    def _features(self, start: Stage, samples: Stage, seed: int | None) -> Stage | None:
        if not self._caches_features:
            return None
        return cached_features(
            self._stages, samples, start, self.recipe.training.empty_scenes, seed
        )

    def face_labeller(self, detector: bytes | None) -> FaceLabeller | None:
        """Choose the first that there is: YuNet, the teacher's face map, or the parent's."""
        if detector:
            return FaceLabeller(
                self._stages.run(
                    "detector", lambda to, _: (to / GRAPH).write(detector), sha256(detector)
                )
            )
        for model in (self.teacher, self.parent):
            if model and "faces" in model.config.heads and _has_heads(self.recipe):
                return FaceLabeller(self.run.network(model), model.name, model.config.ranges)
        return None

    def probes(
        self, start: Stage, fitted: Stage, sources: list[Stage], labeller: FaceLabeller | None
    ) -> Stage | None:
        if not _has_heads(self.recipe):
            return None
        logger.info("fitting the heads")
        views = self.recipe.heads.views
        if self._distils and self.run.unlabelled:
            sources = sources[:-1]  # Without masks, they have no error to learn.
        return self._stages.run("probes", store_probes, start, fitted, sources, views, labeller)

    def heads(self, start: Stage, probes: Stage, labeller: FaceLabeller | None) -> Stage:
        return self._stages.run(
            "heads", fit_heads, start, probes, bool(labeller), parent=self.parent
        )

    def export(self, start: Stage, fitted: Stage, samples: Stage, *more: Stage | None) -> Stage:
        logger.info("exporting, and scoring the validation images")
        return self._stages.run("export", export, start, fitted, samples, *more)

    def publish(
        self,
        exported: Stage,
        samples: Stage,
        added: list[Stage],
        heads: Stage | None = None,
        labeller: FaceLabeller | None = None,
    ) -> dict[str, Any]:
        checks, counts = dict(exported.result), [it.result["training"]["samples"] for it in added]
        ranges = checks.pop("ranges", None)
        taught = {"samples": counts[-1] if self.run.unlabelled else 0, "distilled": self._distils}
        sources = {
            "scenes": counts[0] if self.recipe.mix.scenes else 0,
            "teacher": self.teacher and _identified(self.teacher) | taught,
            "face_labels": "faces" in checks and labeller and (labeller.model or "YuNet"),
            "lineage": self.parent and _lineage(self.parent),
        }
        return self.run.publish(
            {GRAPH: (exported.folder / GRAPH).read()},
            samples,
            self.recipe,
            heads=fitted_heads(heads).names if heads else (),
            init=self.parent.name if self.parent else None,
            **{name: fact for name, fact in sources.items() if fact},
            validation=checks,
            ranges=ranges,
        )

    def was_begun_without_mix(self, start: Stage, samples: Stage) -> bool:
        """Tell whether OUT holds this training as a release before the mix and heads named it."""
        schedule = self.recipe.training
        if self._caches_features:
            return self._stages.folder("features", samples, start, schedule.empty_scenes).exists()
        return self._fits.folder("fit", samples, start, None, schedule, self.workers).exists()

    def finish_without_mix(
        self, start: Stage, samples: Stage, resources: Callable[[], WorkerResources]
    ) -> dict[str, Any]:
        """Go on from that release's stages, to the model that it would have made."""
        logger.info("continuing an older popout's training, on the photos alone and without heads")
        schedule, features = self.recipe.training, self._features(start, samples, None)
        fitted = self._fits.run(
            "fit", fit, samples, start, features, schedule, self.workers, resources=resources
        )
        recipe = dataclasses.replace(self.recipe, mix=Mix(scenes=0), heads=HeadConfig(views=0))
        exported = self.export(start, fitted, samples)
        return dataclasses.replace(self, recipe=recipe).publish(exported, samples, [])


def _identified(model: ModelFolder) -> dict[str, Any]:
    return {"name": model.name, "sha256": model.config.sha256}


def _lineage(parent: ModelFolder) -> list[dict[str, Any]]:
    """List the models whose weights this one went on from, the nearest first."""
    document = parent.config.document
    kept = ("init", "samples", "scenes", "teacher", "recipe")
    facts = {name: document[name] for name in kept if name in document}
    return [_identified(parent) | facts, *document.get("lineage", [])]
