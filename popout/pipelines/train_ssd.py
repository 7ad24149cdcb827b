"""From images and masks to an SSD or SSD-HS model's folder."""

import dataclasses
import json
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from popout.executors.devices import Device, check_device
from popout.logs import forward_logs
from popout.models.config import FUSION, GRAPH, HEAD
from popout.models.registry import ModelFolder
from popout.models.ssd import open_trunk, trunk_tokens
from popout.storage.location import Url
from popout.storage.options import GivenOptions
from popout.training.parents import find_parent
from popout.training.recipe import apply_overrides, preset_named
from popout.training.run import TrainingRun, require_torch
from popout.training.samples import STORED_SIDE
from popout.training.ssd.patches import cache_tokens, extract_proposals, sample_patches
from popout.training.ssd.recipe import PRESETS
from popout.training.ssd.refinement import fit_fusion, score, store_maps
from popout.training.stages import Stage

logger = logging.getLogger(__name__)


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
    source_options: GivenOptions = None,
    out_options: GivenOptions = None,
    say: Callable[[str], None] | None = None,
    verbose: bool = False,
) -> dict[str, Any]:
    """Train SSD's shape network. The same call again continues from the last shard or epoch.

    Args:
        data: A folder or URL with `images/` and `masks/`, paired by stem.
        out: Becomes the model's folder.
        preset: The settings to start from, such as "ssd-hs", "ssd" or "paper".
        recipe: A TOML file whose settings replace the preset's.
        network: The network whose trunk is shared, unless the recipe names a backbone.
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
    settings = apply_overrides(recipe, preset_named(PRESETS, preset))
    shape, schedule, empty = settings.network, settings.training, settings.training.empty_scenes
    with forward_logs(say, verbose):
        parent = None if shape.backbone else find_parent(network, out, out_options)
    if parent:
        settings = dataclasses.replace(settings, card=settings.card.built_on(parent))

    from popout.training.fitting import fit
    from popout.training.ssd.task import ShapeTask, export, export_backbone, store_start

    with TrainingRun.begin("ssd", data, out, say, verbose, (source_options, out_options)) as run:
        stages = run.stages
        trunk = run.network(parent) if parent else None
        if shape.form == "roi" and not parent:
            trunk = stages.run("backbone", export_backbone, shape.backbone, shape.size)
        tokens_shape = _tokens_shape(trunk, parent)
        start = stages.run("start", store_start, shape, tokens_shape[1], schedule.seed)
        with run.on_ray(address):
            resources = run.request_workers(workers, device)
            samples = run.samples(settings.data, STORED_SIDE)
            proposals = tokens = fusion = None
            if shape.output != "fcn":
                logger.info("extracting proposals")
                proposals = stages.run(
                    "proposals", extract_proposals, samples, empty, settings.search
                )
            if trunk:
                logger.info("caching the trunk's features")
                tokens = stages.run(
                    "tokens",
                    cache_tokens,
                    samples,
                    empty,
                    trunk,
                    bool(parent),
                    tokens_shape[1],
                )
            logger.info("sampling patches")
            patches = stages.run(
                "patches",
                sample_patches,
                samples,
                empty,
                proposals,
                settings.patches,
                shape.side,
            )
            if proposals and patches.result["patches"] < settings.patches.count:
                logger.info(f"short of patches: these images give {patches.result['patches']:,}")
            task = ShapeTask(samples, patches, tokens, tokens_shape, start, shape, schedule)
            fitted = stages.run("fit", fit, task, workers, resources=resources)
            logger.info("exporting, and scoring the validation images")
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
            )
            if settings.inference.refine:
                fusion = stages.run("fusion", fit_fusion, samples, maps)
            scores = stages.run("scores", score, samples, maps, fusion)

        files = {HEAD: (head.folder / HEAD).read()}
        if trunk:
            files[GRAPH] = (trunk.folder / GRAPH).read()
        if fusion:
            files[FUSION] = json.dumps(fusion.result).encode()
        return run.publish(
            files,
            samples,
            settings,
            "network",
            "search",
            "inference",
            network=parent.name if parent else None,
            architecture=parent.config.architecture if parent else None,
            patches=patches.result["patches"],
            patch_mae=fitted.result["validation"]["patch_mae"],
            validation=scores.result,
        )


def _tokens_shape(trunk: Stage | None, parent: ModelFolder | None) -> tuple[int, int]:
    """Count the tokens and channels that the head reads: of a shared trunk, its last block's."""
    if not trunk:
        return 0, 0
    network = open_trunk((trunk.folder / GRAPH).read(), shared=bool(parent))
    tokens, channels = trunk_tokens(network, np.zeros((1, 1, 3), np.uint8)).shape
    shape = parent.config.architecture if parent else None
    return tokens, channels // (len(shape["taps"]) if shape else 1)
