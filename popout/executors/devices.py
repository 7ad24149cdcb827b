"""Choosing between the CPU and a GPU."""

import importlib.util
import os
from collections.abc import Callable, Collection
from typing import Literal

from popout.errors import PopoutError
from popout.executors.nodes import wait_for_resources
from popout.models.registry import ModelFolder

Device = Literal["auto", "cpu", "cuda"]
Trial = Callable[[], str | None]
"""Runs beside a GPU, and says why the CPU is the better choice, if it is."""

_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg")


def check_device(device: Device, model: ModelFolder | None = None) -> Device:
    """Validate a choice of device, and narrow it to the CPU for a model that runs only there."""
    if device not in ("auto", "cpu", "cuda"):
        raise PopoutError("--device is auto, cpu or cuda.")
    if model is None or model.config.architecture:
        return device
    if device == "cuda":
        raise PopoutError(f"{model.name} has its own backbone, which runs only with --device cpu.")
    return "cpu"


def gpu_problem() -> str | None:
    """Say why this process cannot use a GPU and what to do, or return None if it can."""
    if not all(importlib.util.find_spec(name) for name in ("torch", "timm")):
        return "the `gpu` extra is not installed. In popout's checkout: pip install '.[gpu]'"
    import torch

    if torch.cuda.is_available():
        try:  # That is also true of a card for which this build has no kernels.
            torch.ones(1, device="cuda").add_(1).item()
        except RuntimeError as error:
            reason = str(error).partition("\n")[0]
            return f"torch cannot use this GPU ({reason}). Install a build for it from pytorch.org"
        return None
    if torch.version.cuda is None:
        return "this build of torch has no CUDA. Install one that has, from pytorch.org"
    return (
        "torch finds no NVIDIA GPU. Check that `nvidia-smi` lists one, with a driver for CUDA "
        f"{torch.version.cuda}, and in a container pass --gpus all"
    )


def has_gpu_driver() -> bool:
    """Look for a quick sign of a GPU on this machine. To ask torch takes seconds."""
    return any(map(os.path.exists, _DRIVER_FILES))


def _free_gpus(on_ray: bool) -> float:
    if not on_ray:
        return has_gpu_driver()
    import ray

    return float(ray.available_resources().get("GPU", 0))


def uses_local_gpu(device: Device, models: Collection[ModelFolder], cores: int = 1) -> bool:
    """Decide whether this process runs these models on its GPU, in place of so many cores."""
    for model in models:
        device = check_device(device, model)
    return select_device(device, False, network_trial(models, cores))[0]


def network_trial(models: Collection[ModelFolder], cores: int) -> Trial:
    """Make the trial for predicting with these models."""

    def trial() -> str | None:
        from popout.executors.gpu_trial import try_networks

        return try_networks(listed, cores)

    listed = list(models)
    return trial


def select_device(
    device: Device, on_ray: bool, trial: Trial = lambda: None, workers: int = 1
) -> tuple[bool, str]:
    """Decide whether the work goes to GPUs, and word a line that says so.

    `auto` takes the GPUs that are there and free, if there is one for each of the `workers`, and
    if one of them passes the trial.
    """

    def examine() -> str | None:
        return gpu_problem() or (trial() if device == "auto" else None)

    if device == "cpu" or (device == "auto" and _free_gpus(on_ray) < workers):
        return False, "device: cpu"
    if on_ray and not wait_for_resources(1, True):
        raise PopoutError(
            "--device cuda needs a GPU, and this Ray has none and launches none.\n"
            "Check that `nvidia-smi` lists one, or add a GPU node type. Or pass --device cpu."
        )
    if on_ray:
        from popout.executors.probe import on_workers

        (problem,) = on_workers(examine, [{"num_cpus": 0, "num_gpus": 1}])
    else:
        problem = examine()
    if problem and device == "cuda":
        where = "the GPU worker" if on_ray else "this machine"
        raise PopoutError(f"--device cuda cannot run on {where}: {problem}.\nOr pass --device cpu.")
    return not problem, f"device: cpu, because {problem}" if problem else "device: cuda"
