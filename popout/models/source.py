"""Models by name, folder or URL. A URL's files are fetched once a node."""

import fcntl
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from popout.errors import PopoutError
from popout.models import registry
from popout.models.registry import ModelFolder
from popout.storage.cache import cache_root

if TYPE_CHECKING:
    from popout.models.model import Model
    from popout.storage.location import Location


@dataclass(frozen=True)
class ModelSource:
    """A model as it travels to the workers, each of which finds its own copy."""

    folder: ModelFolder
    url: "Location | None" = None

    @classmethod
    def of(cls, model: str | os.PathLike[str]) -> "ModelSource":
        if "://" not in os.fspath(model):
            folder = registry.find(model)
            if isinstance(model, str) and folder.is_shipped and _is_another(Path(model), folder):
                raise PopoutError(
                    f'"{model}" is both a shipped model and a model folder here. '
                    f"Write ./{model} for the folder, or rename it."
                )
            return cls(folder)
        from popout.storage.location import Location, storage_errors

        url = Location.of(model)
        file = url / registry.DESCRIPTION
        with storage_errors(f"read {file}"):
            if not file.exists():
                raise PopoutError(f"there is no model at {url}: it has no {registry.DESCRIPTION}.")
            return cls(ModelFolder(url.name, Path(), registry.describe(file.read(), str(url))), url)

    @property
    def own_path(self) -> Path | None:
        """The folder on disk that a worker must see, unless the model is shipped or at a URL."""
        return None if self.url or self.folder.is_shipped else self.folder.path

    def here(self) -> ModelFolder:
        """The model on this node."""
        if self.url:
            return self._fetch(self.url)
        if self.folder.is_shipped:  # The package may lie elsewhere than it does on the driver.
            return ModelFolder(
                self.folder.name, registry.find(self.folder.name).path, self.folder.description
            )
        return self.folder

    def _fetch(self, url: "Location") -> ModelFolder:
        from popout.storage.location import Location, storage_errors

        cache = cache_root() / "models"
        path = cache / hashlib.sha256(self.folder.weights.encode()).hexdigest()[:32]
        folder = ModelFolder(self.folder.name, path, self.folder.description)
        with storage_errors(f"fetch {url} into {cache}, which XDG_CACHE_HOME can move"):
            path.mkdir(parents=True, exist_ok=True)
            with open(path / "lock", "wb") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)  # The node's other workers wait for this one.
                for name in folder.description["files"]:
                    if folder.whole(name):
                        continue
                    Location.of(path / name).write((url / name).read())
                    if not folder.whole(name):
                        raise PopoutError(f"{url / name} is damaged. Copy or export it again.")
        return folder


def _is_another(path: Path, shipped: ModelFolder) -> bool:
    return (path / registry.DESCRIPTION).is_file() and path.resolve() != shipped.path


def find(model: str | os.PathLike[str]) -> ModelFolder:
    return ModelSource.of(model).here()


def find_network(model: str | os.PathLike[str]) -> ModelFolder:
    """A model that another can be built on."""
    folder = find(model)
    if (kind := folder.description["kind"]) != "net":
        raise PopoutError(
            f'"{folder.name}" is an {kind.upper()} model. This needs a plain network: '
            "default, or a folder that `popout train net` made."
        )
    return folder


def load(model: str | os.PathLike[str] = "default") -> "Model":
    """A model that is ready to predict: a name, or a folder or URL that `popout train` made."""
    return find(model).open()
