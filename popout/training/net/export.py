"""From a checkpoint to a model folder, checked on validation data."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.stats import spearmanr

from popout.backends.base import Network
from popout.backends.registry import open_backend
from popout.errors import PopoutError
from popout.executors.cores import available_cores
from popout.models.config import GRAPH
from popout.models.net import NetModel
from popout.ops.arrays import Grey, Pixels
from popout.ops.metrics import MetricAccumulator, measure
from popout.ops.net.augment import background_crop
from popout.ops.net.export import to_onnx
from popout.ops.net.transformer import SaliencyNet
from popout.storage.location import Location, prefetch
from popout.training.fitting import with_fitted_weights
from popout.training.net.heads import fitted_heads
from popout.training.net.int8 import in_int8
from popout.training.net.start import starting_network
from popout.training.samples import name_hash, shard_samples, validation_samples
from popout.training.scoring import iou
from popout.training.stages import Stage

Item = TypeVar("Item")
Result = TypeVar("Result")

_PART_MEASURES = ("max_f_pr", "s_measure", "mae")
_MAX_THREADS = 4
"""Each holds a copy of the compiled network."""
_MAX_INT8_DIFFERENCE = 0.03
"""Mean difference between the int8 and float32 maps. A sound export stays well under 0.01."""


def export(
    folder: Location,
    start: Stage,
    fitted: Stage,
    samples: Stage,
    parts: Stage | None = None,
    heads: Stage | None = None,
) -> dict[str, Any]:
    """Store the graph. Returns how it scores in each precision, and its activations' ranges.

    Only matrix products become int8, so a convolutional network stays in float32.
    """
    network = with_fitted_weights(starting_network(start), fitted)
    graph, ranges = to_onnx(network, fitted_heads(heads) if heads else None), None
    models = {"float32": NetModel(open_backend(Network(graph)))}
    if isinstance(network, SaliencyNet):
        graph, ranges = in_int8(graph, network, samples)
        models["int8"] = NetModel(open_backend(Network(graph, ranges=ranges)))
    checks = _validate(models, samples)
    if checks["int8_difference"] > _MAX_INT8_DIFFERENCE:
        raise PopoutError(
            f"int8 weights change this network's masks by {checks['int8_difference']:.3f} on "
            f"average, so it was not exported. Its checkpoint is in {fitted.folder}.\n"
            "Train for longer, or with lower rates."
        )
    if parts:
        stored = list(models.values())[-1]
        checks["parts"] = {
            kind: _score(stored, parts.folder / file) for kind, file in parts.result.items()
        }
    if heads and heads.result["faces"]:
        checks["faces"] = heads.result["faces"]
    (folder / GRAPH).write(graph)
    return checks | {"ranges": ranges}


class _Checked(NamedTuple):
    """What one validation image shows. All but the first field are of the stored model."""

    metrics: list[MetricAccumulator]
    int8_difference: float
    has_false_object: bool | None
    """In a crop of the background, if the image has room for one."""
    confidence: float
    iou: float


def _validate(models: dict[str, NetModel], samples: Stage) -> dict[str, Any]:
    def check(sample: tuple[str, Pixels, Grey]) -> _Checked:
        name, image, truth = sample
        found = [model.predict(image) for model in models.values()]
        scene = background_crop(image, truth, np.random.default_rng(name_hash(name)))
        return _Checked(
            [measure(it.mask, truth) for it in found],
            np.abs(found[-1].mask / 255 - found[0].mask / 255).mean(),
            None if scene is None else stored.predict(scene).box is not None,
            found[-1].confidence,
            iou(found[-1].mask, truth),
        )

    stored = list(models.values())[-1]
    checked = _on_threads(check, validation_samples(samples))
    metrics, differences, false_objects, confidences, ious = zip(*checked, strict=True)
    totals = (sum(column, MetricAccumulator()).scores() for column in zip(*metrics, strict=True))
    can_rank = min(len(set(confidences)), len(set(ious))) > 1
    return {
        "images": len(differences),
        "int8_difference": float(np.mean(differences)),
        "empty_scenes": len(false_objects) - false_objects.count(None),
        "false_objects": false_objects.count(True),
        "spearman": float(spearmanr(confidences, ious)[0]) if can_rank else None,
        **dict(zip(models, totals, strict=True)),
    }


def _score(model: NetModel, shard: Location) -> dict[str, float]:
    each = _on_threads(lambda it: measure(model.predict(it[1]).mask, it[2]), shard_samples(shard))
    total = sum(each, MetricAccumulator())
    return {"images": total.images} | {name: total.scores()[name] for name in _PART_MEASURES}


def _on_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    threads = min(available_cores(), _MAX_THREADS)
    return prefetch(function, items, threads, threads)
