"""From images and masks to a saliency network's folder."""

import dataclasses
from typing import Any

from popout.errors import PopoutError
from popout.models import registry
from popout.ops.net.settings import Architecture, architecture_from_json
from popout.pipelines.devices import Device, check_device
from popout.pipelines.models import find_network
from popout.pipelines.train.course import Course, need_torch
from popout.pipelines.train.net.recipe import PRESETS, Recipe
from popout.pipelines.train.recipe import changed_by, preset_named
from popout.runtime.progress import Say
from popout.runtime.storage import Url, storage_errors


def train_net(
    data: Url,
    out: Url,
    *,
    preset: str | None = None,
    recipe: Url | None = None,
    init: str | None = None,
    workers: int = 1,
    device: Device = "auto",
    address: str | None = None,
    say: Say = lambda line: None,
) -> dict[str, Any]:
    """Train the saliency network on `data`, and make `out` a model folder. Returns its description.

    The same call again continues from the last finished stage or epoch.
    """
    need_torch()
    check_device(device)
    parent = find_network(init) if init else None
    settings = _settings(preset, recipe, parent)
    course = Course.begin("net", data, out, say)

    from popout.pipelines.train.net.exporting import export
    from popout.pipelines.train.net.lesson import cache_features, fit, store_start

    stages, shape, schedule = course.stages, settings.network, settings.training
    with storage_errors(f"train into {course.out}"):
        origin = parent.weights if parent else None
        start = stages.run("start", store_start, shape, schedule.seed, origin, parent=parent)
        with course.on_ray(address):
            team = course.team(workers, device)
            samples = course.samples(settings.data, 2 * shape.size)
            features = None
            if schedule.frozen and isinstance(shape, Architecture):
                say("caching the trunk's features")
                features = stages.run(
                    "features", cache_features, samples, start, schedule.empty_scenes, say=say
                )
            fitted = stages.run(
                "fit", fit, samples, start, features, schedule, workers, team=team, say=say
            )
        say("exporting, and scoring the validation images")
        exported = stages.run("export", export, start, fitted, samples)
        return course.publish(
            {registry.GRAPH: (exported.folder / registry.GRAPH).read()},
            samples,
            settings,
            init=parent.name if parent else None,
            validation=exported.result,
        )


def _settings(preset: str | None, file: Url | None, parent: registry.ModelFolder | None) -> Recipe:
    """A model to start from fixes the architecture, and passes on its terms."""
    if parent is None:
        return changed_by(file, preset_named(PRESETS, preset or "tuned"))
    shape = architecture_from_json(parent.description["recipe"]["network"])
    base = dataclasses.replace(preset_named(PRESETS, preset or "finetune"), network=shape)
    recipe = changed_by(file, base)
    if recipe.network != shape:
        raise PopoutError(
            f"--init keeps the architecture of {parent.name}. Remove [network] from the recipe."
        )
    return dataclasses.replace(recipe, card=recipe.card.built_on(parent))
