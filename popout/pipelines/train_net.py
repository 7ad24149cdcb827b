"""From images and masks to a saliency network's folder."""

import dataclasses
import json
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from popout.errors import PopoutError
from popout.executors.devices import Device, check_device
from popout.models.config import GRAPH
from popout.models.registry import ModelFolder, find_network
from popout.ops.net.settings import (
    AnyArchitecture,
    Architecture,
    PrunedArchitecture,
    architecture_from_json,
)
from popout.storage.location import Url
from popout.training.net.recipe import PRESETS, Recipe
from popout.training.recipe import apply_overrides, preset_named
from popout.training.run import TrainingRun, require_torch

logger = logging.getLogger(__name__)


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
    say: Callable[[str], None] | None = None,
    verbose: bool = False,
) -> dict[str, Any]:
    """Train a saliency network. The same call again continues from the last stage or epoch.

    Args:
        data: A folder or URL with `images/` and `masks/`, paired by stem.
        out: Becomes the model's folder.
        preset: The settings to start from. By default "tuned", or "finetune" with `init`.
        recipe: A TOML file whose settings replace the preset's.
        init: A network to fine-tune, such as "default".
        workers: Ray Train workers, which share the cores and multiply the batch.
        device: "cpu", "cuda", or "auto" to take usable GPUs if they are there.
        address: A Ray cluster, as "HOST:PORT" or "auto"; or "local". By default $RAY_ADDRESS.
        say: Is called with each line of progress.
        verbose: Report each stage too, on standard error if there is no `say`.

    Returns:
        The contents of the model's `model.json`.
    """
    require_torch()
    check_device(device)
    parent = find_network(init) if init else None
    settings = _settings(preset, recipe, parent)

    from popout.training.fitting import has_optimiser_of
    from popout.training.net.export import export
    from popout.training.net.features import cached_features
    from popout.training.net.start import prune_start, store_start
    from popout.training.net.task import fit

    shape, schedule = settings.network, settings.training
    with TrainingRun.begin("net", data, out, say, verbose) as run:
        stages = run.stages
        origin = parent.config.sha256 if parent else None
        whole = _starting_shape(shape, parent)
        start = stages.run("start", store_start, whole, schedule.seed, origin, parent=parent)
        with run.on_ray(address):
            resources = run.request_workers(workers, device)
            samples = run.samples(settings.data, 2 * shape.size)
            if isinstance(shape, PrunedArchitecture) and shape != whole:
                logger.info("pruning")
                start = stages.run("pruned", prune_start, start, samples, shape)
            features = None
            if schedule.frozen and isinstance(shape, Architecture):
                logger.info("caching the trunk's features")
                features = cached_features(stages, samples, start, schedule.empty_scenes)
            fits = dataclasses.replace(stages, accepts_format1=partial(has_optimiser_of, schedule))
            fitted = fits.run(
                "fit", fit, samples, start, features, schedule, workers, resources=resources
            )
        logger.info("exporting, and scoring the validation images")
        exported = stages.run("export", export, start, fitted, samples)
        checks = dict(exported.result)
        ranges = checks.pop("ranges", None)
        return run.publish(
            {GRAPH: (exported.folder / GRAPH).read()},
            samples,
            settings,
            init=parent.name if parent else None,
            validation=checks,
            ranges=ranges,
        )


def _starting_shape(shape: AnyArchitecture, parent: ModelFolder | None) -> AnyArchitecture:
    """Find the architecture of the weights that training starts from, before any pruning."""
    if parent:
        return architecture_from_json(parent.config.recipe["network"])
    if isinstance(shape, PrunedArchitecture):
        return Architecture(shape.trunk, shape.size, shape.taps, shape.width)
    return shape


def _settings(preset: str | None, file: Url | None, parent: ModelFolder | None) -> Recipe:
    """Resolve the recipe. A model to start from fixes the architecture, and passes on its terms."""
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
