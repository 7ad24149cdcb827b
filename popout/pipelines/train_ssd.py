"""From images and masks to an SSD or SSD-HS model's folder."""

import dataclasses
import json
from typing import Any

import numpy as np

from popout.executors.devices import Device, check_device
from popout.models import registry
from popout.models.source import find_network
from popout.models.ssd import Trunk
from popout.progress import Say
from popout.storage.location import Url, storage_errors
from popout.training.recipe import apply_overrides, preset_named
from popout.training.run import TrainingRun, require_torch
from popout.training.samples import STORED_SIDE
from popout.training.ssd.patches import cache_tokens, extract_proposals, sample_patches
from popout.training.ssd.recipe import PRESETS
from popout.training.ssd.refinement import fit_fusion, score, store_maps
from popout.training.stages import Stage


def train_ssd(
    data: Url,
    out: Url,
    *,
    preset: str = "ssd-hs",
    recipe: Url | None = None,
    network: Url = "default",
    workers: int = 1,
    device: Device = "auto",
    address: str | None = None,
    say: Say = lambda line: None,
) -> dict[str, Any]:
    """Train the shape network on `data`, and make `out` a model folder. Returns its description.

    It shares the trunk of `network`, unless the recipe names a backbone. The same call again
    continues from the last shard or epoch.
    """
    require_torch()
    check_device(device)
    settings = apply_overrides(recipe, preset_named(PRESETS, preset))
    shape, schedule, empty = settings.network, settings.training, settings.training.empty_scenes
    parent = None if shape.backbone else find_network(network)
    if parent:
        settings = dataclasses.replace(settings, card=settings.card.built_on(parent))
    run = TrainingRun.begin("ssd", data, out, say)

    from popout.training.fitting import fit
    from popout.training.ssd.task import ShapeTask, export, export_backbone, store_start

    stages = run.stages
    with storage_errors(f"train into {run.out}"):
        trunk = run.network(parent) if parent else None
        if shape.form == "roi" and not parent:
            trunk = stages.run("backbone", export_backbone, shape.backbone, shape.size)
        tokens_shape = _tokens_shape(trunk, parent)
        start = stages.run("start", store_start, shape, tokens_shape[1], schedule.seed)
        with run.on_ray(address):
            team = run.team(workers, device)
            samples = run.samples(settings.data, STORED_SIDE)
            proposals = tokens = fusion = None
            if shape.output != "fcn":
                say("extracting proposals")
                proposals = stages.run(
                    "proposals", extract_proposals, samples, empty, settings.search, say=say
                )
            if trunk:
                say("caching the trunk's features")
                tokens = stages.run(
                    "tokens",
                    cache_tokens,
                    samples,
                    empty,
                    trunk,
                    bool(parent),
                    tokens_shape[1],
                    say=say,
                )
            say("sampling patches")
            patches = stages.run(
                "patches",
                sample_patches,
                samples,
                empty,
                proposals,
                settings.patches,
                shape.side,
                say=say,
            )
            if proposals and patches.result["patches"] < settings.patches.count:
                say(f"short of patches: these images give {patches.result['patches']:,}")
            task = ShapeTask(samples, patches, tokens, tokens_shape, start, shape, schedule)
            fitted = stages.run("fit", fit, task, workers, team=team, say=say)
            say("exporting, and scoring the validation images")
            head = stages.run("export", export, task, fitted)
            maps = stages.run(
                "maps",
                store_maps,
                samples,
                proposals,
                trunk,
                head,
                shape,
                settings.inference.boxes,
                say=say,
            )
            if settings.inference.refine:
                fusion = stages.run("fusion", fit_fusion, samples, maps, say=say)
            scores = stages.run("scores", score, samples, maps, fusion, say=say)

        files = {registry.HEAD: (head.folder / registry.HEAD).read()}
        if trunk:
            files[registry.GRAPH] = (trunk.folder / registry.GRAPH).read()
        if fusion:
            files[registry.FUSION] = json.dumps(fusion.result).encode()
        return run.publish(
            files,
            samples,
            settings,
            "network",
            "search",
            "inference",
            network=parent.name if parent else None,
            architecture=parent.architecture if parent else None,
            patches=patches.result["patches"],
            patch_mae=fitted.result["validation"]["patch_mae"],
            validation=scores.result,
        )


def _tokens_shape(trunk: Stage | None, parent: registry.ModelFolder | None) -> tuple[int, int]:
    """How many tokens the head reads, and of how many channels: a shared trunk's last block."""
    if not trunk:
        return 0, 0
    network = Trunk((trunk.folder / registry.GRAPH).read(), shared=bool(parent))
    tokens, channels = network.tokens(np.zeros((1, 1, 3), np.uint8)).shape
    shape = parent.architecture if parent else None
    return tokens, channels // (len(shape["taps"]) if shape else 1)
