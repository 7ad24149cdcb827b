"""Finding a model's folder, and what it says of itself. Only `open` loads a runtime."""

import hashlib
import json
import os
import pkgutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from popout.errors import PopoutError
from popout.storage.cache import cached, is_cached

if TYPE_CHECKING:
    from popout.models.model import Model
    from popout.models.net import Runtime

FORMAT = 2
DESCRIPTION = "model.json"
CARD = "CARD.md"
GRAPH = "model.onnx"
HOLLOW = "hollow.onnx"
"""A graph less the matrices of its frozen trunk, in place of `GRAPH`."""
FOREST = "forest.npz"
HEAD = "head.onnx"
FUSION = "fusion.json"
_SHIPPED = Path(__file__).parent / "shipped"


class _Kind(NamedTuple):
    opener: str
    seconds: float
    """The cost of an image on one core, for a model whose own has not been measured."""


_KINDS = {
    "net": _Kind("popout.models.net:open_net", 0.02),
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
        """The rough cost of an image on one core."""
        speed = self.description.get("speed", {})
        return float(speed.get("seconds") or _KINDS[self.description["kind"]].seconds)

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

    @property
    def is_shipped(self) -> bool:
        return self.path.parent == _SHIPPED

    @property
    def to_fetch(self) -> str | None:
        """The repository of a trunk that the folder leaves out, unless this machine has it."""
        publisher = self.description.get("publisher")
        return publisher["repository"] if publisher and not is_cached(self._assembled) else None

    @property
    def _assembled(self) -> str:
        return f"assembled/{self.weights}"

    def whole(self, name: str, folder: Path | None = None) -> bytes | None:
        """One of the model's files, if this folder or that one has it undamaged."""
        file = (folder or self.path) / name
        data = file.read_bytes() if file.is_file() else b""
        return data if _digest(data) == self.description["files"][name] else None

    def read(self, name: str) -> bytes:
        """One of the model's files. The package holds once a file that its models share."""
        if (self.path / name).exists():
            data = self.whole(name)
        elif (self.path / HOLLOW).exists():
            data = cached(self._assembled, self._assemble)
        else:
            data = next(filter(None, (self.whole(name, path) for path in _SHIPPED.iterdir())), None)
        if data is None:
            raise PopoutError(
                f"{self.path / name} is missing or damaged. Copy or export the model again."
            )
        return data

    def _assemble(self) -> bytes:
        from popout.models.published import assemble

        graph = assemble(self.path / HOLLOW, **self.description["publisher"])
        if _digest(graph) != self.description["files"][GRAPH]:
            raise PopoutError(
                f"the fetched trunk is not the one that {self.name} was trained on. Delete "
                f"{self.description['publisher']['repository']} from the Hugging Face cache."
            )
        return graph

    def open(self, runtime: "Runtime | None" = None) -> "Model":
        opener = pkgutil.resolve_name(_KINDS[self.description["kind"]].opener)
        model: Model = opener(self, runtime) if runtime else opener(self)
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
            "or give a folder or URL that `popout train` made."
        )
    return ModelFolder(path.name, path, describe((path / DESCRIPTION).read_bytes(), str(path)))


def describe(text: bytes, folder: str) -> dict[str, Any]:
    """The description that a folder's `model.json` holds, in the present format."""
    try:
        description: dict[str, Any] = json.loads(text)
        if description["format"] > FORMAT or description["kind"] not in _KINDS:
            raise PopoutError(f"{folder} was exported by a newer popout. Upgrade popout to use it.")
        if description["format"] == 1:  # It had one file, and so no list of them.
            description |= {"format": 2, "files": {GRAPH: description["sha256"]}}
        if not set(description["files"]) <= {GRAPH, FOREST, HEAD, FUSION}:
            raise ValueError("it names other files")
    except (ValueError, KeyError, TypeError) as error:
        raise PopoutError(f"{folder}/{DESCRIPTION} does not describe a popout model.") from error
    return description
