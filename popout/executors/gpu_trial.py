"""A short trial of whether a GPU gives the CPU's maps, and gives them faster."""

import time
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from popout.backends.registry import open_backend
from popout.errors import PopoutError
from popout.models.registry import ModelFolder
from popout.ops.arrays import Array, Pixels
from popout.ops.image import resize

_SECONDS = 0.5
_MAX_DIFFERENCE = 0.03
"""Between the maps, on average. As much is allowed between int8 and float32."""


def sample_squares(size: int, count: int = 4) -> list[Pixels]:
    """Resize scikit-image's photographs, and repeat them to this count."""
    from skimage import data

    photos = data.astronaut(), data.chelsea(), data.coffee(), data.rocket()  # type: ignore[no-untyped-call]
    squares = [resize(photo, size, size) for photo in photos]
    return [squares[number % len(squares)] for number in range(count)]


def calls_a_second(call: Callable[[], object], seconds: float = _SECONDS) -> float:
    """Time a function, but not its first call."""
    call()
    calls, began = 0, time.perf_counter()
    while (passed := time.perf_counter() - began) < seconds:
        call()
        calls += 1
    return calls / passed


def objection(
    on_gpu: Sequence[Array], on_cpu: Sequence[Array], gpu_rate: float, cpu_rate: float
) -> str | None:
    """Say what these maps, from 0 to 255, and these rates have against the GPU."""
    difference = np.abs(np.array(on_gpu, float) - np.array(on_cpu, float)).mean() / 255
    if not difference <= _MAX_DIFFERENCE:
        return f"in a trial the GPU's maps differed from the CPU's by {difference:.0%}"
    if gpu_rate <= cpu_rate:
        return f"in a trial the GPU did {gpu_rate:,.0f} images/s and the CPU {cpu_rate:,.0f}"
    return None


def try_networks(models: Iterable[ModelFolder], cores: int) -> str | None:
    """Set the GPU against these cores on each model's network. The other work is the same."""
    try:
        return next(filter(None, (_try_network(model, cores) for model in models)), None)
    except PopoutError as error:
        return str(error).partition("\n")[0]


def _try_network(model: ModelFolder, cores: int) -> str | None:
    network = model.fetched().network()
    gpu, cpu = open_backend(network, gpu=True), open_backend(network)
    squares, batch = sample_squares(cpu.size), sample_squares(cpu.size, 2 * cores)
    return objection(
        [outputs[0] for outputs in gpu.run_batch(squares)],
        [outputs[0] for outputs in cpu.run_batch(squares)],
        len(batch) * calls_a_second(lambda: gpu.run_batch(batch)),
        cores * calls_a_second(lambda: cpu.run(squares[0])),
    )
