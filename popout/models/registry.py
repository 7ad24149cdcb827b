"""Finding a model by name, folder or URL, and reading its files."""

import os
import pkgutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from popout.errors import PopoutError
from popout.models.config import (
    CONFIG,
    GRAPH,
    KINDS,
    REPLACED,
    STRIPPED_GRAPH,
    ModelConfig,
    parse_config,
)
from popout.models.config import sha256 as digest
from popout.storage.cache import cache_root, cached, is_cached

if TYPE_CHECKING:
    from popout.backends.base import Network, OpenBackend
    from popout.models.model import Model
    from popout.storage.location import Location

_SHIPPED = Path(__file__).parent / "shipped"


@dataclass(frozen=True)
class ModelFolder:
    """A shipped model, or one that `popout train` exported. It can be sent to another machine."""

    name: str
    config: ModelConfig
    own_path: Path | None = None
    """The user's folder on disk, which every worker must see."""
    url: "Location | None" = None
    """The user's folder on other storage, which each machine copies."""

    @property
    def path(self) -> Path:
        """Where the files are on this machine."""
        if self.url:
            return cache_root() / "models" / digest(self.config.sha256.encode())[:32]
        return self.own_path or _SHIPPED / self.name

    @property
    def is_shipped(self) -> bool:
        return not (self.own_path or self.url)

    @property
    def replaced(self) -> list[ModelConfig]:
        """The weights that earlier releases shipped under this name."""
        if not (self.is_shipped and (file := self.path / REPLACED).exists()):
            return []
        return [parse_config(line, self.name) for line in file.read_bytes().splitlines()]

    @property
    def backbone_to_fetch(self) -> str | None:
        """The repository of a backbone that the folder leaves out, unless this machine has it."""
        publisher = self.config.publisher
        return publisher.repository if publisher and not is_cached(self._assembled) else None

    @property
    def _assembled(self) -> str:
        return f"assembled/{self.config.sha256}"

    def fetched(self) -> Self:
        """Bring what the model lacks into this machine's cache, and return the model there.

        A sandbox could not, since it has neither credentials nor the settings of a proxy.
        """
        if self.backbone_to_fetch:
            self.read(GRAPH)
        if not self.url:
            return self
        from filelock import FileLock

        from popout.storage.location import Location, storage_errors

        action = f"fetch {self.url} into {self.path.parent}, which XDG_CACHE_HOME can move"
        with storage_errors(action), FileLock(f"{self.path}.lock"):
            for name, expected in self.config.files.items():
                if not self.read_verified(name):
                    if digest(data := (self.url / name).read()) != expected:
                        raise PopoutError(f"{self.url / name} is damaged. Copy or export it again.")
                    Location.of(self.path / name).write(data)
        return replace(self, own_path=self.path, url=None)

    def read_verified(self, name: str, folder: Path | None = None) -> bytes | None:
        """Read one of the model's files from this folder or that one, if it is there undamaged."""
        file = (folder or self.path) / name
        data = file.read_bytes() if file.is_file() else b""
        return data if digest(data) == self.config.files[name] else None

    def read(self, name: str) -> bytes:
        """Read one of the model's files. The package holds once a file that its models share."""
        if (self.path / name).exists():
            data = self.read_verified(name)
        elif (self.path / STRIPPED_GRAPH).exists():
            from popout.models.pretrained import assemble

            data = cached(self._assembled, lambda: assemble(self.path, self.config))
        else:
            copies = (self.read_verified(name, path) for path in _SHIPPED.iterdir())
            data = next(filter(None, copies), None)
        if data is None:
            raise PopoutError(
                f"{self.path / name} is missing or damaged. Copy or export the model again."
            )
        return data

    @property
    def graph(self) -> bytes:
        return self.read(GRAPH)

    def network(self, *feature_maps: str) -> "Network":
        """Describe the folder's network to a backend, with these feature maps as extra outputs."""
        from popout.backends.base import Network

        config = self.config
        return Network(self.graph, feature_maps, config.ranges, config.architecture, config.sha256)

    def open(self, open_backend: "OpenBackend") -> "Model":
        """Load the model, with its network in whatever `open_backend` returns."""
        model: Model = pkgutil.resolve_name(KINDS[self.config.kind].opener)(self, open_backend)
        return model


def shipped_names() -> list[str]:
    return sorted(file.parent.name for file in _SHIPPED.glob(f"*/{CONFIG}"))


def shipped(name: str) -> ModelFolder:
    return ModelFolder(name, parse_config((_SHIPPED / name / CONFIG).read_bytes(), name))


def find(model: str | os.PathLike[str]) -> ModelFolder:
    """Find a shipped model by its name, or else the folder or ONNX file at this path or URL."""
    if os.fspath(model).lower().endswith(".onnx") and not Path(model).expanduser().is_dir():
        return _find_foreign(model)
    if "://" in os.fspath(model):
        return _find_url(model)
    path = Path(model).expanduser().resolve()
    is_folder = (path / CONFIG).is_file()
    if isinstance(model, str) and model in shipped_names():
        if is_folder and path != _SHIPPED / model:
            raise PopoutError(
                f'"{model}" is both a shipped model and a model folder here. '
                f"Write ./{model} for the folder, or rename it."
            )
        return shipped(model)
    if not is_folder:
        raise PopoutError(
            f'there is no model "{model}". Choose from {", ".join(shipped_names())}, '
            "or give an ONNX file, or a folder or URL that `popout train` made."
        )
    return ModelFolder(path.name, parse_config((path / CONFIG).read_bytes(), str(path)), path)


def _find_foreign(model: str | os.PathLike[str]) -> ModelFolder:
    from popout.models.foreign import describe
    from popout.storage.location import Location, storage_errors

    file = Location.of(model)
    with storage_errors(f"read {file}"):
        if not file.exists():
            raise PopoutError(f"there is no model at {file}.")
        if file.name == GRAPH and (file.parent / CONFIG).exists():
            return find(str(file.parent))
        if file.is_local:
            return ModelFolder(file.name, describe(file), Path(file.parent.path))
        return ModelFolder(file.name, describe(file), url=file.parent)


def _find_url(model: str | os.PathLike[str]) -> ModelFolder:
    from popout.storage.location import Location, storage_errors

    url = Location.of(model)
    with storage_errors(f"read {url / CONFIG}"):
        if not (url / CONFIG).exists():
            raise PopoutError(f"there is no model at {url}: it has no {CONFIG}.")
        return ModelFolder(url.name, parse_config((url / CONFIG).read(), str(url)), url=url)


def find_network(model: str | os.PathLike[str]) -> ModelFolder:
    """Find and fetch a plain network, on which another model can be built."""
    folder = find(model)
    if (kind := folder.config.kind) != "net":
        raise PopoutError(
            f'"{folder.name}" is an {kind.upper()} model. This needs a plain network: '
            "default, or a folder that `popout train net` made."
        )
    return folder.fetched()
