"""On a GPU: each network's masks against the CPU's, its rate, whole runs, and training steps.

python -m benchmarks.gpu IMAGES [--count N]

It needs no Ray and no network. A model whose trunk this machine has not fetched is left out.
"""

import argparse
import itertools
import os
import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks.harness import figure, machine, print_markdown, timed
from popout.backends.registry import open_backend
from popout.backends.torch import DEVICE, TorchBackend
from popout.executors.gpu_trial import calls_a_second
from popout.models import registry
from popout.models.model import as_photo
from popout.ops.arrays import Pixels
from popout.ops.image import resize
from popout.ops.net.networks import build
from popout.ops.net.settings import TrainConfig, architecture_from_json
from popout.training.scoring import iou
from popout.training.trainer import Trainer

BATCH = 64
DEVICES = "cuda", "cpu"


def network_row(folder: registry.ModelFolder, photos: list[Pixels]) -> list[str]:
    on_gpu, on_cpu = TorchBackend(folder.network()), open_backend(folder.network())
    squares = [resize(photo, on_gpu.size, on_gpu.size) for photo in photos]
    maps = [outputs[0] for outputs in on_gpu.run_batch(squares)]
    ious = [iou(one, on_cpu.run(square)[0]) for one, square in zip(maps, squares, strict=True)]
    rate = len(squares) * calls_a_second(lambda: on_gpu.run_batch(squares), 1.5)
    network = build(architecture_from_json(folder.config.architecture))
    trainer = Trainer(network, TrainConfig(tuned_blocks=12), 10**6, torch.device(DEVICE))
    batch = [np.stack(squares)], np.stack(maps)
    steps = len(squares) * calls_a_second(lambda: trainer.fit_batch(*batch), 1.5)
    return [f"{np.mean(ious):.3f}", f"{min(ious):.3f}", f"{rate:,.0f}", f"{steps:,.0f}"]


def run_rate(source: Path, count: int, model: str, device: str) -> str:
    with tempfile.TemporaryDirectory() as out:
        options = "--model", model, "--device", device, "--engine", "local"
        return f"{count / timed('run', source, out, *options).seconds:,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--count", type=int, default=10_000, help="photos in a whole run")
    parser.add_argument("--model", action="append")
    options = parser.parse_args()
    files = sorted(options.images.resolve().iterdir())
    photos = [as_photo(file).colours()[0] for file in files[:BATCH]]
    figure("Machine", f"{torch.cuda.get_device_name()}; {machine()}; torch {torch.__version__}")
    titles = "Mean IoU with the CPU", "Least", "Network", "Training", "Run, GPU", "Run, CPUs"
    rows = [["Images/s", *titles]]
    with tempfile.TemporaryDirectory() as source:
        for number, file in zip(range(options.count), itertools.cycle(files)):
            os.symlink(file, Path(source, f"{number}{file.suffix}"))
        for folder in map(registry.find, options.model or ("fast", "default", "best")):
            if not folder.backbone_to_fetch:
                row = network_row(folder, photos)
                runs = (run_rate(Path(source), options.count, folder.name, it) for it in DEVICES)
                rows.append([f"`{folder.name}`", *row, *runs])
    print_markdown(rows)


if __name__ == "__main__":
    main()
