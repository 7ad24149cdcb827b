"""From a checkpoint to a model folder, checked on validation data."""

import itertools
import statistics
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import spearmanr

from popout.backends.base import Backend, Network
from popout.backends.registry import open_backend
from popout.errors import PopoutError
from popout.executors.cores import available_cores
from popout.models.config import GRAPH
from popout.models.net import NetModel
from popout.ops.arrays import Grey, Pixels
from popout.ops.metrics import MetricAccumulator, measure
from popout.ops.net.augment import background_crop
from popout.ops.net.backbone import with_factors
from popout.ops.net.export import to_onnx
from popout.ops.net.transformer import SaliencyNet
from popout.storage.location import Location, prefetch
from popout.training.net.heads import fitted_heads
from popout.training.net.int8 import in_int8
from popout.training.net.task import fitted_network
from popout.training.samples import name_hash, shard_samples, validation_samples
from popout.training.scoring import iou
from popout.training.stages import Stage

_PART_MEASURES = ("max_f_pr", "s_measure", "mae")
_COMPARED = 48
"""Validation images on which int8 is compared with float32, which is several times slower."""
_MAX_THREADS = 4
"""Each holds a copy of the compiled network."""
_MAX_INT8_DIFFERENCE = 0.03
"""Mean difference between the int8 and float32 maps. A trained network stays well under 0.01."""


def export(
    folder: Location,
    start: Stage,
    fitted: Stage,
    samples: Stage,
    parts: Stage | None = None,
    heads: Stage | None = None,
) -> dict[str, Any]:
    """Store the graph. Returns its validation scores, and its activations' ranges.

    Only matrix products become int8, so a convolutional network stays in float32.
    """
    network, factors = fitted_network(start, fitted)
    extra = fitted_heads(heads) if heads else None
    graph, ranges, names = to_onnx(network, extra), None, extra.names if extra else ()
    backend = open_backend(Network(graph))
    checks: dict[str, Any] = {}
    if isinstance(network, SaliencyNet):
        graph, ranges = in_int8(graph, network, samples)
        exact, backend = backend, open_backend(Network(graph, ranges=ranges))
        checks["int8_difference"] = difference = _difference(exact, backend, samples)
        if difference > _MAX_INT8_DIFFERENCE:
            raise PopoutError(
                f"int8 weights change this network's masks by {difference:.3f} on average, "
                f"so it was not exported. Its checkpoint is in {fitted.folder}.\n"
                "Train for longer, or with lower rates."
            )
    model = NetModel(backend, names)
    checks |= _validate(model, samples, "int8" if ranges else "float32")
    if parts:
        files = parts.result.items()
        checks["parts"] = {kind: _score(model, parts.folder / file) for kind, file in files}
    if heads and heads.result["faces"]:
        checks["faces"] = heads.result["faces"]
    (folder / GRAPH).write(with_factors(graph, factors) if factors else graph)
    return checks | {"ranges": ranges}


class _Checked(NamedTuple):
    """What one validation image shows of the model as it is stored."""

    metrics: MetricAccumulator
    has_false_object: bool | None
    """In a crop of the background, if the image has room for one."""
    confidence: float
    iou: float


def _validate(model: NetModel, samples: Stage, precision: str) -> dict[str, Any]:
    def check(sample: tuple[str, Pixels, Grey]) -> _Checked:
        name, image, truth = sample
        found = model.predict(image)
        scene = background_crop(image, truth, np.random.default_rng(name_hash(name)))
        return _Checked(
            measure(found.mask, truth),
            None if scene is None else model.predict(scene).box is not None,
            found.confidence,
            iou(found.mask, truth),
        )

    checked = _on_threads(check, validation_samples(samples))
    metrics, false_objects, confidences, ious = zip(*checked, strict=True)
    can_rank = min(len(set(confidences)), len(set(ious))) > 1
    return {
        "images": len(metrics),
        "empty_scenes": len(false_objects) - false_objects.count(None),
        "false_objects": false_objects.count(True),
        "spearman": float(spearmanr(confidences, ious)[0]) if can_rank else None,
        precision: sum(metrics, MetricAccumulator()).scores(),
    }


def _difference(first: Backend, second: Backend, samples: Stage) -> float:
    """Average the difference between two networks' maps, on a scale of 0 to 1.

    Masks would not do: a tiny change can decide whether one is emptied or gets a second look.
    """

    def compare(sample: tuple[str, Pixels, Grey]) -> float:
        one, other = (network(sample[1])[0] / 255 for network in (first, second))
        return float(np.abs(one - other).mean())

    some = itertools.islice(validation_samples(samples), _COMPARED)
    return statistics.fmean(_on_threads(compare, some))


def _score(model: NetModel, shard: Location) -> dict[str, float]:
    each = _on_threads(lambda it: measure(model.predict(it[1]).mask, it[2]), shard_samples(shard))
    total = sum(each, MetricAccumulator())
    return {"images": total.images} | {name: total.scores()[name] for name in _PART_MEASURES}


def _on_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    threads = min(available_cores(), _MAX_THREADS)
    return prefetch(function, items, threads, threads)
