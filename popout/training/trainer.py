"""The training step and its state. Whoever calls it supplies the batches."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from popout.errors import PopoutError
from popout.ops.arrays import Grey
from popout.ops.net.muon import Muon
from popout.ops.net.settings import TrainConfig
from popout.ops.net.trainable import TrainableModule

CHECKPOINT_FORMAT = 1


def _mixed_precision(device: torch.device) -> torch.autocast:
    """Use bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.autocast("cuda", torch.float16 if _needs_scaling(device) else torch.bfloat16)
    native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def _needs_scaling(device: torch.device) -> bool:
    """Tell whether a GPU has only float16, in which unscaled small gradients vanish."""
    return device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)


class Trainer:
    """A network with its optimiser and its place in the schedule."""

    def __init__(
        self,
        network: TrainableModule,
        schedule: TrainConfig,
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
        groups = self._parameter_groups()
        by_muon, by_adam = ([g for g in groups if g["muon"] == wanted] for wanted in (True, False))
        self._optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(by_adam, betas=(0.9, 0.99), fused=True),
            *([Muon(by_muon)] if by_muon else []),
        ]
        self._scaler = torch.amp.GradScaler(device.type, enabled=_needs_scaling(device))
        self._forward = distribute(self.network)

    def _parameter_groups(self) -> list[dict[str, Any]]:
        schedule = self.schedule
        blocks, decoder = self.network.parts()
        rates = [(decoder, schedule.decoder_rate)]
        for depth, block in enumerate(blocks[::-1][: schedule.tuned_blocks]):
            rates.append((block, schedule.trunk_rate * schedule.layer_decay**depth))
        self.network.requires_grad_(False)
        whole_muon = schedule.muon == "all"
        return [
            {
                "params": [
                    p.requires_grad_() for p in module.parameters() if (p.ndim > 1) == matrices
                ],
                "weight_decay": schedule.weight_decay * matrices,
                "muon": matrices and bool(schedule.muon if module is decoder else whole_muon),
                "peak": rate,
            }
            for module, rate in rates
            for matrices in (True, False)
        ]

    def fit_batch(self, inputs: Sequence[NDArray[Any]], targets: Grey) -> float:
        """Take one step, and return its loss. Targets run from 0 to 255."""
        factor = self.schedule.factor((self.step + 0.5) / self.steps)
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * factor
        self.network.train()
        outputs = self._outputs(self._forward, inputs)
        loss = self.network.loss(outputs, self._on_device(targets) / 255)
        self._scaler.scale(loss).backward()
        for optimiser in self._optimisers:
            self._scaler.unscale_(optimiser)
        # The scaler expects a gradient to overflow now and then, and skips that step.
        strict = not self._scaler.is_enabled()
        nn.utils.clip_grad_norm_(
            self.network.parameters(), 1.0, error_if_nonfinite=strict, foreach=True
        )
        with _mixed_precision(self.device):  # For Muon's matrix products.
            for optimiser in self._optimisers:
                self._scaler.step(optimiser)
        self._scaler.update()
        self.network.zero_grad()
        self.step += 1
        return loss.item()

    @torch.inference_mode()
    def predict(self, *inputs: NDArray[Any]) -> Grey:
        logits = self._outputs(self.network.eval(), inputs)
        return (self.network.saliency(logits) * 255).round().byte().cpu().numpy()

    def _outputs(self, network: nn.Module, inputs: Sequence[NDArray[Any]]) -> Any:
        """Run the network. Plain logits come back in float32."""
        tensors = map(self._on_device, inputs)
        with _mixed_precision(self.device):
            outputs = network(*(t.float() if t.is_floating_point() else t for t in tensors))
        return outputs.float() if isinstance(outputs, Tensor) else outputs

    def _on_device(self, array: NDArray[Any] | Tensor) -> Tensor:
        if isinstance(array, Tensor):  # From a loader's process.
            return array.to(self.device)
        return torch.tensor(array, device=self.device)

    def checkpoint(self) -> bytes:
        """Encode the weights, optimiser moments and step as safetensors."""
        tensors = {"format": torch.tensor(CHECKPOINT_FORMAT), "step": torch.tensor(self.step)}
        tensors |= {f"network/{name}": value for name, value in self.network.state_dict().items()}
        for name, _, moments in self._moments():
            tensors |= {f"optimiser/{name}/{kind}": value for kind, value in moments.items()}
        return safetensors.torch.save(
            {name: value.cpu().contiguous() for name, value in tensors.items()}
        )

    def restore(self, checkpoint: bytes) -> None:
        tensors = _read_checkpoint(checkpoint)
        self.network.load_state_dict(_section(tensors, "network/"))
        self.step = int(tensors["step"])
        for name, parameter, moments in self._moments():
            for kind, value in _section(tensors, f"optimiser/{name}/").items():
                # The fused optimiser needs each moment laid out in memory as its parameter is.
                moments[kind] = (
                    torch.empty_like(parameter).copy_(value)
                    if value.ndim
                    else value.to(self.device)
                )

    def _moments(self) -> Iterator[tuple[str, Tensor, dict[str, Tensor]]]:
        """Yield each weight that learns, with its name and what its optimiser keeps of it."""
        names = {parameter: name for name, parameter in self.network.named_parameters()}
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                for parameter in group["params"]:
                    yield names[parameter], parameter, optimiser.state[parameter]


def checkpoint_weights(checkpoint: bytes) -> dict[str, Tensor]:
    return _section(_read_checkpoint(checkpoint), "network/")


def is_muon_checkpoint(checkpoint: bytes) -> bool:
    return any(name.endswith("/momentum") for name in _read_checkpoint(checkpoint))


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
