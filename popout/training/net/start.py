"""The stages that make the weights which training starts from."""

from dataclasses import asdict
from typing import Any

import torch

from popout.errors import PopoutError
from popout.models.registry import ModelFolder
from popout.ops.net.augment import pad_with_augmented
from popout.ops.net.networks import Network, build
from popout.ops.net.pruning import prune
from popout.ops.net.settings import AnyArchitecture, PrunedArchitecture, architecture_from_json
from popout.ops.net.transformer import SaliencyNet
from popout.ops.net.weights import load_weights
from popout.storage.location import Location
from popout.training import weights
from popout.training.samples import calibration_images
from popout.training.stages import Stage

_CALIBRATION = 128


def store_start(
    folder: Location,
    architecture: AnyArchitecture,
    seed: int,
    parent_weights: str | None,
    *,
    parent: ModelFolder | None,
) -> dict[str, Any]:
    """Store the weights, so that no worker has to download any."""
    torch.manual_seed(seed)
    network = weights.download(lambda: build(architecture, parent is None), architecture.trunk)
    if parent:
        load_weights(network, parent.graph)
    weights.store_weights(folder, network)
    return {"architecture": asdict(architecture), "parent": parent_weights}


def prune_start(
    folder: Location, start: Stage, samples: Stage, shape: PrunedArchitecture
) -> dict[str, Any]:
    """Store a pruned copy of `start`, to train in its place."""
    source = starting_transformer(start)
    if max(shape.hidden) > (most := source.trunk.blocks[0].mlp.fc1.out_features):
        raise PopoutError(f"hidden can be at most {most}: the MLPs have no more units.")
    # With fewer tokens than units, least squares would fit those tokens and nothing else.
    images = pad_with_augmented(calibration_images(samples, shape.size, _CALIBRATION), _CALIBRATION)
    weights.store_weights(folder, prune(source, shape, images))
    return {**start.result, "architecture": asdict(shape)}


def starting_network(start: Stage) -> Network:
    network = build(architecture_from_json(start.result["architecture"]))
    return weights.with_stored_weights(network, start)


def starting_transformer(start: Stage) -> SaliencyNet:
    network = starting_network(start)
    assert isinstance(network, SaliencyNet)
    return network
