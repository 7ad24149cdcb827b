"""The training step and its state. Whoever calls it supplies the batches."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from popout.errors import PopoutError
from popout.ops.arrays import Grey, Pixels
from popout.ops.net.learner import Learner
from popout.ops.net.settings import Schedule
from popout.ops.net.transformer import SaliencyNet

CHECKPOINT_FORMAT = 1


def _mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.autocast("cuda", torch.float16 if _needs_scaling(device) else torch.bfloat16)
    native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def _needs_scaling(device: torch.device) -> bool:
    """An older GPU has only float16, in which small gradients vanish unless the loss is scaled."""
    return device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)


@torch.inference_mode()
def trunk_features(network: SaliencyNet, images: Pixels) -> NDArray[np.float16]:
    """What a frozen trunk makes of a batch, for caching."""
    device = network.normalise.mean.device
    with _mixed_precision(device):
        features: Tensor = network.trunk(network.normalise(torch.tensor(images, device=device)))
    return features.half().cpu().numpy()


class Trainer:
    """A network with its optimiser and its place in the schedule."""

    def __init__(
        self,
        network: Learner,
        schedule: Schedule,
        steps: int,
        device: torch.device,
        distribute: Callable[[nn.Module], nn.Module] = lambda module: module,
    ) -> None:
        self.network = network
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.schedule, self.steps, self.device = schedule, steps, device
        self.step = 0
        for module in network.modules():
            if hasattr(module, "fused_attn"):
                # On a CPU, plain products make a step a quarter faster than the fused kernel.
                module.fused_attn = device.type == "cuda"  # type: ignore[assignment]
        self.optimiser = torch.optim.AdamW(self._parameter_groups(), betas=(0.9, 0.99), fused=True)
        self._scaler = torch.amp.GradScaler(device.type, enabled=_needs_scaling(device))
        self._forward = distribute(self.network)

    def _parameter_groups(self) -> list[dict[str, Any]]:
        schedule = self.schedule
        blocks, decoder = self.network.parts()
        rates = [(decoder, schedule.decoder_rate)]
        for depth, block in enumerate(blocks[::-1][: schedule.tuned_blocks]):
            rates.append((block, schedule.trunk_rate * schedule.layer_decay**depth))
        self.network.requires_grad_(False)
        return [
            {
                "params": [
                    p.requires_grad_() for p in module.parameters() if (p.ndim > 1) == decays
                ],
                "weight_decay": schedule.weight_decay * decays,
                "peak": rate,
            }
            for module, rate in rates
            for decays in (True, False)
        ]

    def fit_batch(self, inputs: Sequence[NDArray[Any]], targets: Grey) -> float:
        """Take one step, and return its loss. Targets run from 0 to 255."""
        factor = self.schedule.factor((self.step + 0.5) / self.steps)
        for group in self.optimiser.param_groups:
            group["lr"] = group["peak"] * factor
        self.network.train()
        logits = self._logits(self._forward, inputs)
        loss = self.network.loss(logits, torch.tensor(targets, device=self.device) / 255)
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self.optimiser)
        # The scaler expects a gradient to overflow now and then, and skips that step.
        strict = not self._scaler.is_enabled()
        nn.utils.clip_grad_norm_(
            self.network.parameters(), 1.0, error_if_nonfinite=strict, foreach=True
        )
        self._scaler.step(self.optimiser)
        self._scaler.update()
        self.optimiser.zero_grad()
        self.step += 1
        return loss.item()

    @torch.inference_mode()
    def predict(self, *inputs: NDArray[Any]) -> Grey:
        logits = self._logits(self.network.eval(), inputs)
        return (self.network.saliency(logits) * 255).round().byte().cpu().numpy()

    def _logits(self, network: nn.Module, inputs: Sequence[NDArray[Any]]) -> Tensor:
        tensors = [torch.tensor(array, device=self.device) for array in inputs]
        with _mixed_precision(self.device):
            logits: Tensor = network(*(t.float() if t.is_floating_point() else t for t in tensors))
        return logits.float()

    def checkpoint(self) -> bytes:
        """Weights, optimiser moments and the step, as safetensors."""
        tensors = {"format": torch.tensor(CHECKPOINT_FORMAT), "step": torch.tensor(self.step)}
        tensors |= {f"network/{name}": value for name, value in self.network.state_dict().items()}
        for name, parameter in self.network.named_parameters():
            moments = self.optimiser.state.get(parameter, {})
            tensors |= {f"optimiser/{name}/{kind}": value for kind, value in moments.items()}
        return safetensors.torch.save(
            {name: value.cpu().contiguous() for name, value in tensors.items()}
        )

    def restore(self, checkpoint: bytes) -> None:
        tensors = _read_checkpoint(checkpoint)
        self.network.load_state_dict(_section(tensors, "network/"))
        self.step = int(tensors["step"])
        for name, parameter in self.network.named_parameters():
            for kind, value in _section(tensors, f"optimiser/{name}/").items():
                # The fused optimiser needs each moment laid out in memory as its parameter is.
                moment = (
                    torch.empty_like(parameter).copy_(value)
                    if value.ndim
                    else value.to(self.device)
                )
                self.optimiser.state[parameter][kind] = moment


def checkpoint_weights(checkpoint: bytes) -> dict[str, Tensor]:
    return _section(_read_checkpoint(checkpoint), "network/")


def _read_checkpoint(checkpoint: bytes) -> dict[str, Tensor]:
    tensors = safetensors.torch.load(checkpoint)
    if int(tensors["format"]) > CHECKPOINT_FORMAT:
        raise PopoutError(
            "this checkpoint was written by a newer popout. Upgrade popout to use it."
        )
    return tensors


def _section(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {
        name.removeprefix(prefix): value
        for name, value in tensors.items()
        if name.startswith(prefix)
    }
