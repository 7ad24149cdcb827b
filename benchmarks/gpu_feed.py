"""How fast the cores can feed a GPU: whole runs, with a stub in the network's place.

python -m benchmarks.gpu_feed IMAGES [--count N]

It needs no GPU. The one process that would hold the GPU sets the ceiling, so its time is given too.
"""

import argparse
import itertools
import os
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import popout
from benchmarks.harness import machine, print_markdown
from popout.backends.base import Backend
from popout.backends.registry import open_backend
from popout.executors.cores import available_cores
from popout.executors.gpu_trial import sample_squares
from popout.models import registry
from popout.ops.arrays import Array, Pixels


class Stub(Backend):
    """Gives every image the outputs of one photo."""

    def __init__(self) -> None:
        real = open_backend(registry.find("default").network())
        self.size, self._outputs = real.size, real.run(sample_squares(real.size)[0])

    def run(self, square: Pixels) -> list[Array]:
        return self._outputs


def row(source: str, count: int, cores: int) -> list[str]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])  # Its children inherit that.
    try:
        with tempfile.TemporaryDirectory() as out:
            before = time.process_time()
            options = {"device": "cuda", "engine": "local", "workers": cores, "progress": False}
            seconds = popout.run(source, out, **options).seconds
            spent = time.process_time() - before
    finally:
        os.sched_setaffinity(0, allowed)
    return [str(cores), f"{count / seconds:,.0f}", f"{1000 * spent / count:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--count", type=int, default=10_000)
    options = parser.parse_args()
    print(machine())
    files, most = sorted(options.images.resolve().iterdir()), available_cores()
    rows = [["Cores", "Images/s", "CPU time of the GPU's process, ms an image"]]
    with (
        tempfile.TemporaryDirectory() as source,
        patch("popout.executors.devices.gpu_problem", lambda: None),
        patch("popout.processor.gpu.open_backend", return_value=Stub()),
    ):
        for number, file in zip(range(options.count), itertools.cycle(files)):
            os.symlink(file, Path(source, f"{number}{file.suffix}"))
        counts = sorted({min(2**power, most) for power in range(most.bit_length() + 1)})
        rows += [row(source, options.count, cores) for cores in counts]
    print_markdown(rows)


if __name__ == "__main__":
    main()
