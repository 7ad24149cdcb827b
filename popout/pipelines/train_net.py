"""From images and masks to a saliency network's folder."""

import dataclasses
import json
from typing import Any

from popout.errors import PopoutError
from popout.executors.devices import Device, check_device
from popout.models import registry
from popout.models.source import find_network
from popout.ops.net.settings import (
    AnyArchitecture,
    Architecture,
    PrunedArchitecture,
    architecture_from_json,
)
from popout.progress import Say
from popout.storage.location import Url, storage_errors
from popout.training.net.recipe import PRESETS, Recipe
from popout.training.recipe import apply_overrides, preset_named
from popout.training.run import TrainingRun, require_torch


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
    require_torch()
    check_device(device)
    parent = find_network(init) if init else None
    settings = _settings(preset, recipe, parent)
    run = TrainingRun.begin("net", data, out, say)

    from popout.training.net.export import export
    from popout.training.net.features import cached_features
    from popout.training.net.start import prune_start, store_start
    from popout.training.net.task import fit

    stages, shape, schedule = run.stages, settings.network, settings.training
    with storage_errors(f"train into {run.out}"):
        origin = parent.weights if parent else None
        whole = _starting_shape(shape, parent)
        start = stages.run("start", store_start, whole, schedule.seed, origin, parent=parent)
        with run.on_ray(address):
            team = run.team(workers, device)
            samples = run.samples(settings.data, 2 * shape.size)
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
        return run.publish(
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
        return apply_overrides(file, base)
    shape = _starting_shape(base.network, parent)
    if isinstance(base.network, PrunedArchitecture):
        recipe = apply_overrides(file, base)
        _check_prunable(parent.name, shape, recipe.network)
    else:
        recipe = apply_overrides(file, dataclasses.replace(base, network=shape))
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
