"""From a checkpoint to a model folder, checked on validation data."""

from typing import Any

import numpy as np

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
from popout.ops.net.quantising import quantise
from popout.ops.net.static import Ranges, measure_ranges
from popout.ops.net.transformer import SaliencyNet
from popout.storage.location import Location, prefetch
from popout.training.fitting import with_fitted_weights
from popout.training.net.start import starting_network
from popout.training.samples import calibration_images, name_hash, validation_samples
from popout.training.stages import Stage

_MAX_THREADS = 4
"""Each holds a copy of the compiled network."""
_MAX_INT8_DIFFERENCE = 0.03
"""Mean difference between the int8 and float32 maps. A sound export stays well under 0.01."""


def export(folder: Location, start: Stage, fitted: Stage, samples: Stage) -> dict[str, Any]:
    """Store the graph. Returns how it scores in each precision, and its activations' ranges.

    Only matrix products become int8, so a convolutional network stays in float32.
    """
    network = with_fitted_weights(starting_network(start), fitted)
    graph, ranges = to_onnx(network), None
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
    (folder / GRAPH).write(graph)
    return checks | {"ranges": ranges}


def in_int8(graph: bytes, network: SaliencyNet, samples: Stage) -> tuple[bytes, Ranges]:
    images = calibration_images(samples, network.architecture.size, 32)
    graph = quantise(graph, images[:8])
    return graph, measure_ranges(graph, images)


def _validate(models: dict[str, NetModel], samples: Stage) -> dict[str, Any]:
    stored = list(models)[-1]

    def check(
        sample: tuple[str, Pixels, Grey],
    ) -> tuple[list[MetricAccumulator], float, bool | None]:
        """Score each model, and see how the stored one differs and if it finds a false object."""
        name, image, truth = sample
        masks = {precision: model.predict(image).mask for precision, model in models.items()}
        scene = background_crop(image, truth, np.random.default_rng(name_hash(name)))
        return (
            [measure(mask, truth) for mask in masks.values()],
            np.abs(masks[stored] / 255 - masks["float32"] / 255).mean(),
            None if scene is None else models[stored].predict(scene).box is not None,
        )

    threads = min(available_cores(), _MAX_THREADS)
    checked = prefetch(check, validation_samples(samples), threads, threads)
    accumulators, differences, false_objects = zip(*checked, strict=True)
    totals = (
        sum(column, MetricAccumulator()).scores() for column in zip(*accumulators, strict=True)
    )
    return {
        "images": len(differences),
        "int8_difference": float(np.mean(differences)),
        "empty_scenes": len(false_objects) - false_objects.count(None),
        "false_objects": false_objects.count(True),
        **dict(zip(models, totals, strict=True)),
    }
