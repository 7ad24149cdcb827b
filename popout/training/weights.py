"""The weights that stages hand on: those to start from, and those of a fit's checkpoint."""

from collections.abc import Callable

import safetensors.torch
import torch

from popout.errors import PopoutError
from popout.ops.net.settings import TrainConfig
from popout.storage.location import Location
from popout.training.stages import Stage
from popout.training.trainer import checkpoint_weights, is_muon_checkpoint

CHECKPOINT = "checkpoint.safetensors"
_WEIGHTS = "weights.safetensors"


def download[Network: torch.nn.Module](make: Callable[[], Network], name: str) -> Network:
    """Build a network with its pretrained trunk, and name the trunk if that cannot be had."""
    try:
        return make()
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise PopoutError(
            f"cannot get the trunk {name} from its publisher or the local cache: {error}"
        ) from error


def store_weights(folder: Location, network: torch.nn.Module) -> None:
    weights = {name: value.contiguous() for name, value in network.state_dict().items()}
    (folder / _WEIGHTS).write(safetensors.torch.save(weights))


def with_stored_weights[Network: torch.nn.Module](network: Network, start: Stage) -> Network:
    network.load_state_dict(safetensors.torch.load((start.folder / _WEIGHTS).read()))
    return network


def has_optimiser_of(schedule: TrainConfig, folder: Location) -> bool:
    """Tell whether a fit's folder has a checkpoint from the optimiser that `schedule` asks for."""
    file = folder / CHECKPOINT
    return file.exists() and is_muon_checkpoint(file.read()) == bool(schedule.muon)


def fitted_weights(fitted: Stage) -> dict[str, torch.Tensor]:
    return checkpoint_weights((fitted.folder / fitted.result["checkpoint"]).read())
