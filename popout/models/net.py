"""A model that is one saliency network."""

from popout.backends.base import Backend, OpenBackend
from popout.models.model import Model
from popout.models.registry import ModelFolder
from popout.ops.arrays import Grey
from popout.ops.photo import Photo


class NetModel(Model):
    def __init__(self, backend: Backend) -> None:
        self._backend, self.size = backend, backend.size

    def saliency(self, photo: Photo) -> Grey:
        return self._backend(photo.preview(self.size))[0]


def open_net(folder: ModelFolder, open_backend: OpenBackend) -> NetModel:
    return NetModel(open_backend(folder.network()))
