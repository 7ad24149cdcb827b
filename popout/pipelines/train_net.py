"""`popout train net`: from images and masks to a model folder."""

import dataclasses
import importlib.util
from collections.abc import Callable
from typing import Any

from popout.errors import PopoutError
from popout.models import registry
from popout.ops.net.settings import Architecture
from popout.pipelines.pairs import pair_by_stem, some_of
from popout.pipelines.recipe import Credit, Recipe, load_recipe
from popout.pipelines.samples import store_samples
from popout.runtime.cluster import ray_session
from popout.runtime.stages import Stages
from popout.runtime.storage import Location, Url, storage_errors


def train_net(
    data: Url,
    out: Url,
    *,
    preset: str | None = None,
    recipe: Url | None = None,
    init: str | None = None,
    workers: int = 1,
    say: Callable[[str], None] = lambda line: None,
) -> dict[str, Any]:
    """Train the saliency network on `data`, and make `out` a model folder. Returns its description.

    The same call again continues from the last finished stage or epoch.
    """
    if not all(importlib.util.find_spec(name) for name in ("torch", "timm", "onnxscript")):
        raise PopoutError(
            "training needs the `train` extra. In popout's checkout: pip install '.[train]'"
        )
    parent = registry.find(init) if init else None
    settings = _settings(preset, recipe, parent)
    source, target = Location.of(data), Location.of(out)
    with storage_errors(f"read {source}"):
        pairing = pair_by_stem(source / "images", source / "masks")
    for what, names in (
        ("images without a mask", pairing.without_mask),
        ("masks without an image", pairing.without_image),
    ):
        if names:
            say(f"left out, {what}: {some_of(names)}")

    from popout.pipelines.exporting import export, publish
    from popout.pipelines.fitting import cache_features, fit, store_start

    stages, shape, schedule = Stages(target / "stages"), settings.network, settings.training
    with storage_errors(f"train into {target}"):
        start = stages.run(
            "start",
            store_start,
            shape,
            schedule.seed,
            parent.weights if parent else None,
            parent=parent,
        )
        with ray_session() as cores:
            if workers > cores:
                raise PopoutError(f"{workers} workers need as many cores, and there are {cores}.")
            say(f"preparing {len(pairing.pairs):,} pairs")
            samples = stages.run(
                "samples", store_samples, pairing.pairs, settings.data, 2 * shape.size, data=source
            )
            if problems := samples.result["problems"]:
                say(f"left out, unusable: {some_of(problems)}")
            features = None
            if schedule.frozen:
                say("caching the trunk's features")
                features = stages.run(
                    "features", cache_features, samples, start, schedule.empty_scenes
                )
            fitted = stages.run(
                "fit", fit, samples, start, features, schedule, workers, cores=cores, say=say
            )
        say("exporting, and checking int8 against float32")
        exported = stages.run("export", export, start, fitted, samples)
        return publish(target, exported, samples, settings, parent.name if parent else None)


def _settings(preset: str | None, file: Url | None, parent: registry.ModelFolder | None) -> Recipe:
    """A model to start from fixes the architecture, and passes on its terms."""
    if parent is None:
        return load_recipe(preset or "tuned", file)
    inherited = parent.description["recipe"]
    shape = Architecture.from_json(inherited["network"])
    recipe = load_recipe(preset or "finetune", file, shape)
    if recipe.network != shape:
        raise PopoutError(
            f"--init keeps the architecture of {parent.name}. Remove [network] from the recipe."
        )
    terms = f"{recipe.card.terms}; and, from {parent.name}, {inherited['card']['terms']}"
    return dataclasses.replace(recipe, card=Credit(recipe.card.data, terms))
