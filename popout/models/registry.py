"""Finding a model's folder, and what it says of itself. Only `open` loads a runtime."""

import hashlib
import json
import os
import pkgutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from popout.errors import PopoutError

if TYPE_CHECKING:
    from popout.models.model import Model

FORMAT = 2
DESCRIPTION = "model.json"
CARD = "CARD.md"
GRAPH = "model.onnx"
FOREST = "forest.npz"
HEAD = "head.onnx"
FUSION = "fusion.json"
_SHIPPED = Path(__file__).parent / "shipped"


class _Kind(NamedTuple):
    opener: str
    seconds: float
    """The rough cost of an image on one core, by which a run is cut into shards."""


_KINDS = {
    "net": _Kind("popout.models.net:open_net", 0.03),
    "rst": _Kind("popout.models.rst:open_rst", 0.12),
    "ssd": _Kind("popout.models.ssd:open_ssd", 0.12),
}


@dataclass(frozen=True)
class ModelFolder:
    """A shipped model, or one that `popout train` exported."""

    name: str
    path: Path
    description: dict[str, Any]

    @property
    def weights(self) -> str:
        """A SHA-256 of everything that shapes the model's maps."""
        return str(self.description["sha256"])

    @property
    def seconds(self) -> float:
        return _KINDS[self.description["kind"]].seconds

    @property
    def architecture(self) -> dict[str, Any] | None:
        """That of the saliency network in the graph, if the model has one."""
        own = self.description["kind"] == "net"
        fields: dict[str, Any] | None = (
            self.description["recipe"]["network"] if own else self.description["architecture"]
        )
        return fields

    @property
    def graph(self) -> bytes:
        return self.read(GRAPH)

    def read(self, name: str) -> bytes:
        """One of the model's files. The package holds once a file that its models share."""
        places = [self.path] if (self.path / name).exists() else sorted(_SHIPPED.iterdir())
        for file in (place / name for place in places):
            if (
                file.is_file()
                and _digest(data := file.read_bytes()) == self.description["files"][name]
            ):
                return data
        raise PopoutError(
            f"{self.path / name} is missing or damaged. Copy or export the model again."
        )

    def open(self) -> "Model":
        model: Model = pkgutil.resolve_name(_KINDS[self.description["kind"]].opener)(self)
        return model


def identify(kind: str, files: dict[str, bytes], settings: Any = None) -> dict[str, Any]:
    """The start of a description. `settings` are what shapes the maps besides the files."""
    digests = {name: _digest(data) for name, data in files.items()}
    whole = _digest(json.dumps([digests, settings], sort_keys=True).encode())
    return {
        "format": FORMAT,
        "kind": kind,
        "sha256": digests[GRAPH] if kind == "net" else whole,
        "files": digests,
    }


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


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
        newer = description["format"] > FORMAT or description["kind"] not in _KINDS
        if description["format"] == 1:  # It had one file, and so no list of them.
            description |= {"format": 2, "files": {GRAPH: description["sha256"]}}
    except (ValueError, KeyError, TypeError) as error:
        raise PopoutError(f"{path / DESCRIPTION} does not describe a popout model.") from error
    if newer:
        raise PopoutError(f"{path} was exported by a newer popout. Upgrade popout to use it.")
    return ModelFolder(path.name, path, description)


def find_network(model: str | os.PathLike[str]) -> ModelFolder:
    """A model that another can be built on."""
    folder = find(model)
    if (kind := folder.description["kind"]) != "net":
        raise PopoutError(
            f'"{model}" is an {kind.upper()} model. This needs a plain network: '
            "default, or a folder that `popout train net` made."
        )
    return folder


def load(model: str | os.PathLike[str] = "default") -> "Model":
    """A model that is ready to predict, by its name or from a folder that `popout train` made."""
    return find(model).open()
