"""Scoring several maps of each validation image, on Ray's workers."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from popout.executors.shards import map_shards
from popout.ops.arrays import Array, Grey
from popout.ops.geometry import SALIENT
from popout.ops.image import resize, to_levels
from popout.ops.metrics import MetricAccumulator, measure
from popout.training.stages import Stage

Scored = Iterator[tuple[dict[str, Array], Grey]]
"""For each image its maps by name, from 0 to 1, and its true mask."""


def iou(saliency: Grey, mask: Grey) -> float:
    """Compute the IoU of the salient pixels of two maps. Two empty ones agree fully."""
    found, true = saliency >= SALIENT, mask >= SALIENT
    union = int((found | true).sum())
    return int((found & true).sum()) / union if union else 1.0


def accumulate_scores(images: Scored) -> dict[str, MetricAccumulator]:
    accumulators = defaultdict[str, MetricAccumulator](MetricAccumulator)
    for maps, mask in images:
        for name, saliency in maps.items():
            accumulators[name] += measure(resize(to_levels(saliency), *mask.shape[::-1]), mask)
    return dict(accumulators)


def total_scores(parts: list[dict[str, MetricAccumulator]]) -> dict[str, dict[str, float]]:
    totals = defaultdict[str, MetricAccumulator](MetricAccumulator)
    for accumulators in parts:
        for name, metrics in accumulators.items():
            totals[name] += metrics
    return {
        name: {"images": metrics.images, **metrics.scores()} for name, metrics in totals.items()
    }


def score_maps(predict: Callable[[str], Scored], samples: Stage) -> dict[str, dict[str, float]]:
    """Score the maps that `predict` gives for the name of each validation shard."""
    files = samples.result["validation"]["files"]
    return total_scores(map_shards(lambda file: accumulate_scores(predict(file)), files, "scores"))
