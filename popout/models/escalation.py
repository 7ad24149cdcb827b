"""The second model, to which the images that the first doubts go on."""

import os
from dataclasses import dataclass, replace
from typing import Self

from popout.errors import PopoutError
from popout.models import registry
from popout.models.registry import ModelFolder

BELOW = 0.9


@dataclass(frozen=True)
class Escalation:
    model: ModelFolder
    below: float
    """The confidence under which an image goes on."""

    @classmethod
    def requested(
        cls, first: ModelFolder, name: str | os.PathLike[str] | None, below: float | None
    ) -> Self | None:
        """Validate the options `--escalate` and `--below`."""
        if name is None:
            if below is not None:
                raise PopoutError("--below needs --escalate, such as --escalate best.")
            return None
        if below is not None and not 0 < below <= 1:
            raise PopoutError("--below is a confidence, above 0 and at most 1.")
        if (second := registry.find(name)).config.sha256 == first.config.sha256:
            raise PopoutError(f'--escalate needs another model than "{first.name}" itself.')
        return cls(second, below or BELOW)

    @property
    def weights(self) -> str:
        return self.model.config.sha256

    def fetched(self) -> Self:
        return replace(self, model=self.model.fetched())


def in_use(first: ModelFolder, escalation: Escalation | None) -> dict[str, ModelFolder]:
    """List a run's models by their weights."""
    return {it.config.sha256: it for it in (first, escalation and escalation.model) if it}
