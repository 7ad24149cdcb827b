"""From images and masks to a saliency network's folder."""

import dataclasses
import json
from typing import Any

from popout.errors import PopoutError
from popout.models import registry
from popout.ops.net.settings import (
    AnyArchitecture,
    Architecture,
    PrunedArchitecture,
    architecture_from_json,
)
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
    from popout.pipelines.train.net.features import cached_features
    from popout.pipelines.train.net.lesson import fit
    from popout.pipelines.train.net.start import prune_start, store_start

    stages, shape, schedule = course.stages, settings.network, settings.training
    with storage_errors(f"train into {course.out}"):
        origin = parent.weights if parent else None
        whole = _starting_shape(shape, parent)
        start = stages.run("start", store_start, whole, schedule.seed, origin, parent=parent)
        with course.on_ray(address):
            team = course.team(workers, device)
            samples = course.samples(settings.data, 2 * shape.size)
            if isinstance(shape, PrunedArchitecture) and shape != whole:
                say("pruning")
                start = stages.run("pruned", prune_start, start, samples, shape)
            features = None
            if schedule.frozen and isinstance(shape, Architecture):
                say("caching the trunk's features")
                features = cached_features(stages, samples, start, schedule.empty_scenes, say)
            fitted = stages.run(
                "fit", fit, samples, start, features, schedule, workers, team=team, say=say
            )
        say("exporting, and scoring the validation images")
        exported = stages.run("export", export, start, fitted, samples)
        checks = dict(exported.result)
        ranges = checks.pop("ranges", None)
        return course.publish(
            {registry.GRAPH: (exported.folder / registry.GRAPH).read()},
            samples,
            settings,
            init=parent.name if parent else None,
            validation=checks,
            ranges=ranges,
        )


def _starting_shape(shape: AnyArchitecture, parent: registry.ModelFolder | None) -> AnyArchitecture:
    """That of the weights which training starts from, before any pruning."""
    if parent:
        return architecture_from_json(parent.description["recipe"]["network"])
    if isinstance(shape, PrunedArchitecture):
        return Architecture(shape.trunk, shape.size, shape.taps, shape.width)
    return shape


def _settings(preset: str | None, file: Url | None, parent: registry.ModelFolder | None) -> Recipe:
    """A model to start from fixes the architecture, and passes on its terms."""
    base = preset_named(PRESETS, preset or ("finetune" if parent else "tuned"))
    if parent is None:
        return changed_by(file, base)
    shape = _starting_shape(base.network, parent)
    if isinstance(base.network, PrunedArchitecture):
        recipe = changed_by(file, base)
        _check_prunable(parent.name, shape, recipe.network)
    else:
        recipe = changed_by(file, dataclasses.replace(base, network=shape))
        if recipe.network != shape:
            raise PopoutError(
                f"--init keeps the architecture of {parent.name}. Remove [network] from the recipe."
            )
    return dataclasses.replace(recipe, card=recipe.card.built_on(parent))


def _check_prunable(name: str, whole: AnyArchitecture, pruned: AnyArchitecture) -> None:
    if type(whole) is not Architecture:
        raise PopoutError(f"{name} cannot be pruned. Use default, or a model of its architecture.")
    for setting in ("trunk", "taps", "width"):
        if (value := getattr(whole, setting)) != getattr(pruned, setting):
            raise PopoutError(
                f"pruning keeps the {setting} of {name}. "
                f"In the recipe's [network], set {setting} = {json.dumps(value)}"
            )
