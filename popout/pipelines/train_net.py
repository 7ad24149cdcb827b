"""From images and masks to a saliency network's folder."""

import dataclasses
import json
from collections.abc import Callable
from typing import Any

from popout.errors import PopoutError
from popout.executors.devices import Device, check_device
from popout.logs import forward_logs
from popout.models.registry import ModelFolder
from popout.ops.net.settings import (
    AdapterConfig,
    AnyArchitecture,
    Architecture,
    DistillationConfig,
    PrunedArchitecture,
    architecture_from_json,
)
from popout.storage.location import Url
from popout.storage.options import GivenOptions
from popout.training.net.recipe import PRESETS, Recipe
from popout.training.parents import find_parent
from popout.training.recipe import apply_overrides, preset_named
from popout.training.run import TrainingRun, require_torch


def train_net(
    data: Url,
    out: Url,
    *,
    preset: str | None = None,
    recipe: Url | None = None,
    init: str | None = None,
    teacher: str | None = None,
    faces: Url | None = None,
    workers: int = 1,
    device: Device = "auto",
    address: str | None = None,
    source_options: GivenOptions = None,
    out_options: GivenOptions = None,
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
        teacher: A network whose soft maps label the images that have no mask, such as "best".
            The presets "distilled" and "distilled-fast" learn its maps and features of every view.
        faces: YuNet's ONNX file, which labels faces for the network's face map. By default the
            labels come from the face map of `teacher` or of `init`, if either has one.
        workers: Ray Train workers, which share the cores and multiply the batch.
        device: "cpu", "cuda", or "auto" to take usable GPUs if they are there.
        address: A Ray cluster, as "HOST:PORT" or "auto"; or "local". By default $RAY_ADDRESS.
        source_options: How `data` is reached, such as {"anonymous": True}.
        out_options: How `out` is reached.
        say: Is called with each line of progress.
        verbose: Report each stage too, on standard error if there is no `say`.

    Returns:
        The contents of the model's `model.json`.
    """
    require_torch()
    check_device(device)
    with forward_logs(say, verbose):
        parent, teaching = (
            find_parent(name, out, out_options) if name else None for name in (init, teacher)
        )
    base = preset_named(PRESETS, preset or ("finetune" if parent else "tuned"))
    settings = _settings(base, recipe, parent, teaching)
    _check_transformers(settings, teaching)

    from popout.training.net.steps import NetRun, read_detector

    detector = read_detector(faces, settings) if faces else None
    asks_no_more = (settings.mix, settings.heads, teacher, faces) == (
        base.mix,
        base.heads,
        None,
        None,
    )
    with TrainingRun.begin(
        "net", data, out, say, verbose, (source_options, out_options), bool(teacher)
    ) as run:
        if teacher and not (run.unlabelled or isinstance(settings.training, DistillationConfig)):
            images = run.data / "images"
            raise PopoutError(
                f"--teacher labels the images that have no mask, and {images} has none."
            )
        net = NetRun(run, settings, parent, workers, teaching)
        start = net.start(_starting_shape(settings.network, parent))
        with run.on_ray(address):
            resources = run.request_workers(workers, device)
            samples = run.samples(settings.data, 2 * net.size)
            start = net.pruned(start, samples)
            if asks_no_more and net.was_begun_without_mix(start, samples):
                return net.finish_without_mix(start, samples, resources)
            added = [*net.scenes(samples), *net.without_masks()]
            parts = net.validation_parts(samples)
            fitted = net.fit(start, samples, added, resources)
            labeller = net.face_labeller(detector)
            probes = net.probes(start, fitted, [samples, *added], labeller)
        heads = net.heads(start, probes, labeller) if probes else None
        exported = net.export(start, fitted, samples, parts, heads)
        return net.publish(exported, samples, added, heads, labeller)


def _check_transformers(recipe: Recipe, teacher: ModelFolder | None) -> None:
    """Refuse adapters and distillation for networks that have no tokens."""
    distils = isinstance(recipe.training, DistillationConfig)
    adapts = isinstance(recipe.training, AdapterConfig)
    if (distils or adapts) and not isinstance(recipe.network, Architecture):
        raise PopoutError("this preset trains a transformer, and --init names a RefineNet.")
    if distils and not (teacher and "taps" in teacher.config.recipe["network"]):
        raise PopoutError("this preset needs a transformer to distil, such as --teacher best.")


def _starting_shape(shape: AnyArchitecture, parent: ModelFolder | None) -> AnyArchitecture:
    """Find the architecture of the weights that training starts from, before any pruning."""
    if parent:
        return architecture_from_json(parent.config.recipe["network"])
    if isinstance(shape, PrunedArchitecture):
        return Architecture(shape.trunk, shape.size, shape.taps, shape.width)
    return shape


def _settings(
    base: Recipe, file: Url | None, parent: ModelFolder | None, teacher: ModelFolder | None
) -> Recipe:
    """Resolve the recipe. The models that it learns from pass on their terms."""
    recipe = _keeping_architecture(base, file, parent) if parent else apply_overrides(file, base)
    for model in filter(None, (parent, teacher)):
        recipe = dataclasses.replace(recipe, card=recipe.card.built_on(model))
    return recipe


def _keeping_architecture(base: Recipe, file: Url | None, parent: ModelFolder) -> Recipe:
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
    return recipe


def _check_prunable(name: str, whole: AnyArchitecture, pruned: AnyArchitecture) -> None:
    if type(whole) is not Architecture:
        raise PopoutError(f"{name} cannot be pruned. Use default, or a model of its architecture.")
    for setting in ("trunk", "taps", "width"):
        if (value := getattr(whole, setting)) != getattr(pruned, setting):
            raise PopoutError(
                f"pruning keeps the {setting} of {name}. "
                f"In the recipe's [network], set {setting} = {json.dumps(value)}"
            )
