"""Graphs in int8, calibrated on the training samples."""

from collections.abc import Callable

from popout.backends.base import Backend, Network
from popout.backends.registry import open_backend
from popout.models.config import GRAPH
from popout.ops.net.quantising import quantise
from popout.ops.net.static import Ranges, measure_ranges
from popout.ops.net.transformer import SaliencyNet
from popout.storage.location import Location
from popout.training.samples import calibration_images
from popout.training.stages import Stage

_RANGES = "ranges.json"


def in_int8(graph: bytes, network: SaliencyNet, samples: Stage) -> tuple[bytes, Ranges]:
    images = calibration_images(samples, network.architecture.size, 32)
    graph = quantise(graph, images[:8])
    return graph, measure_ranges(graph, images)


def store_int8(
    folder: Location,
    load: Callable[[], SaliencyNet],
    to_onnx: Callable[[SaliencyNet], bytes],
    samples: Stage,
) -> None:
    """Store the graph that a stage's workers will run, unless an earlier attempt has."""
    if not (folder / _RANGES).exists():
        folder.remove_files()
        network = load()
        graph, ranges = in_int8(to_onnx(network), network, samples)
        (folder / GRAPH).write(graph)
        (folder / _RANGES).write_json(ranges)


def open_int8(folder: Location) -> Backend:
    return open_backend(Network((folder / GRAPH).read(), ranges=(folder / _RANGES).read_json()))
