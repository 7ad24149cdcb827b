"""The trial of a GPU for training: steps of `default`, on it and on the cores."""

import numpy as np
import torch

from popout.backends import torch as gpu
from popout.executors.gpu_trial import calls_a_second, objection, sample_squares
from popout.models import registry
from popout.ops.arrays import Grey
from popout.ops.net.networks import build
from popout.ops.net.settings import TrainConfig, architecture_from_json
from popout.ops.net.weights import load_weights
from popout.training.trainer import Trainer

_BATCH = 8


def try_training() -> str | None:
    """Say why training should stay off this machine's GPU, if it should."""
    try:
        (on_gpu, gpu_rate), (on_cpu, cpu_rate) = _steps(gpu.DEVICE), _steps("cpu")
    except RuntimeError as error:
        return "the GPU failed: " + str(error).partition("\n")[0]
    return objection(list(on_gpu), list(on_cpu), gpu_rate, cpu_rate)


def _steps(device: str) -> tuple[Grey, float]:
    model = registry.find("default")
    shape = architecture_from_json(model.config.recipe["network"])
    load_weights(network := build(shape), model.graph)
    trainer = Trainer(network, TrainConfig(), 10**6, torch.device(device))
    images = np.stack(sample_squares(shape.size, _BATCH))
    maps = trainer.predict(images)
    return maps, _BATCH * calls_a_second(lambda: trainer.fit_batch([images], maps))
