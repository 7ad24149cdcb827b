"""The stage that fits the heads. They are small enough for the driver to do it."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from popout.models.registry import ModelFolder
from popout.ops.arrays import Array
from popout.ops.geometry import SALIENT
from popout.ops.net.heads import Heads
from popout.ops.net.settings import TrainConfig
from popout.ops.net.trainable import TrainableModule
from popout.ops.net.transformer import packing_step
from popout.ops.net.weights import load_heads
from popout.storage.location import Location
from popout.training import weights
from popout.training.net.probes import Probes, read_probes
from popout.training.stages import Stage
from popout.training.trainer import Trainer

logger = logging.getLogger(__name__)

_SCHEDULE = TrainConfig(epochs=8, batch=16, tuned_blocks=0, decoder_rate=2e-3)
_LEAST_FACES = 20
"""Views with a face, below which a new face head would find none."""


def fit_heads(
    folder: Location, start: Stage, probes: Stage, has_labels: bool, *, parent: ModelFolder | None
) -> dict[str, Any]:
    """Fit the heads, from those of `parent` if it has any, and store their weights."""
    size = start.result["architecture"]["size"]
    views = read_probes(probes, "training", size)
    inherited = load_heads(parent.graph) if parent and parent.config.heads else None
    has_faces = has_labels and (
        bool(inherited and inherited.faces) or _with_face(views).sum() >= _LEAST_FACES
    )
    if has_labels and not has_faces:
        logger.info(f"left out, the face map: under {_LEAST_FACES} views have a face")
    torch.manual_seed(0)
    heads = Heads(channels := views.tokens.shape[-1], has_faces)
    if inherited:
        heads.load_state_dict(inherited.state_dict(), strict=False)

    _fit(
        heads.error, lambda rows: [_tokens(views, rows), views.statistics[rows]], 255 * views.errors
    )
    result: dict[str, Any] = {"channels": channels, "faces": None}
    if heads.faces:
        trainer = _fit(heads.faces, lambda rows: [_tokens(views, rows)], views.faces)
        result["faces"] = _count_faces(trainer, read_probes(probes, "validation", size))
    weights.store_weights(folder, heads)
    return result


def fitted_heads(stage: Stage) -> Heads:
    heads = Heads(stage.result["channels"], stage.result["faces"] is not None)
    return weights.with_stored_weights(heads, stage)


def _tokens(views: Probes, rows: Array) -> Array:
    return np.asarray(views.tokens[rows] * np.float32(packing_step(views.tokens.shape[-1])))


def _with_face(views: Probes) -> Array:
    return np.asarray(views.faces[:, 0].max((1, 2)) >= SALIENT)


def _fit(head: TrainableModule, inputs: Callable[[Array], list[Array]], targets: Array) -> Trainer:
    rng, steps = np.random.default_rng(0), max(1, len(targets) // _SCHEDULE.batch)
    trainer = Trainer(head, _SCHEDULE, steps * _SCHEDULE.epochs, torch.device("cpu"))
    for _ in range(_SCHEDULE.epochs):
        for rows in np.array_split(rng.permutation(len(targets)), steps):
            trainer.fit_batch(inputs(rows), targets[rows])
    return trainer


def _count_faces(trainer: Trainer, views: Probes) -> dict[str, int]:
    """Count the images with a labelled face, and those in which the map marks one of them."""
    rows = np.flatnonzero(_with_face(views))
    maps = (trainer.predict(_tokens(views, row[None]))[0] for row in rows)
    shared = (
        np.minimum(found, labels) for found, labels in zip(maps, views.faces[rows, 0], strict=True)
    )
    return {"labelled": len(rows), "found": sum(int(both.max() >= SALIENT) for both in shared)}
