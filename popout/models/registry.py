"""Finding a model's folder, and what it says of itself. Only `open` loads a runtime."""

import hashlib
import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from popout.errors import PopoutError

if TYPE_CHECKING:
    from popout.models.model import Model

FORMAT = 1
DESCRIPTION = "model.json"
GRAPH = "model.onnx"
CARD = "CARD.md"
_SHIPPED = Path(__file__).parent / "shipped"


@dataclass(frozen=True)
class ModelFolder:
    """A shipped model, or one that `popout train` exported."""

    name: str
    path: Path
    description: dict[str, Any]

    @property
    def weights(self) -> str:
        """The SHA-256 of the graph."""
        return str(self.description["sha256"])

    @cached_property
    def graph(self) -> bytes:
        file = self.path / GRAPH
        graph = file.read_bytes() if file.is_file() else b""
        if hashlib.sha256(graph).hexdigest() != self.weights:
            raise PopoutError(f"{file} is missing or damaged. Copy or export the model again.")
        return graph

    def open(self) -> "Model":
        from popout.models.net import NetModel

        return NetModel(self.graph)


def shipped_names() -> list[str]:
    return sorted(file.parent.name for file in _SHIPPED.glob(f"*/{DESCRIPTION}"))


def find(model: str | os.PathLike[str]) -> ModelFolder:
    """A shipped model by its name, or else the folder at this path."""
    shipped = isinstance(model, str) and model in shipped_names()
    path = _SHIPPED / model if shipped else Path(model).expanduser().resolve()
    if not (path / DESCRIPTION).is_file():
        raise PopoutError(
            f'there is no model "{model}". Choose from {", ".join(shipped_names())}, '
            "or give a folder on disk that `popout train` made."
        )
    try:
        description = json.loads((path / DESCRIPTION).read_bytes())
        newer = description["format"] > FORMAT
    except (ValueError, KeyError, TypeError) as error:
        raise PopoutError(f"{path / DESCRIPTION} does not describe a popout model.") from error
    if newer:
        raise PopoutError(f"{path} was exported by a newer popout. Upgrade popout to use it.")
    return ModelFolder(path.name, path, description)


def load(model: str | os.PathLike[str] = "default") -> "Model":
    """A model that is ready to predict, by its name or from a folder that `popout train` made."""
    return find(model).open()
