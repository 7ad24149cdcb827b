"""The work on one image. It runs in a sandbox."""

import cv2
from PIL import AvifImagePlugin

from popout.backends.base import Backend, Network
from popout.backends.registry import open_backend
from popout.errors import UnreadableImageError, UnusableMaskError
from popout.executors.sandbox import call_parent
from popout.models.model import as_photo
from popout.models.prediction import Prediction
from popout.models.registry import ModelFolder
from popout.ops.arrays import Array, Pixels
from popout.ops.geometry import confidence
from popout.ops.masks import read_correction
from popout.ops.photo import Photo
from popout.outputs.base import Row
from popout.processor.limits import within_limits
from popout.processor.pool import Request, Result


class _ParentBackend(Backend):
    """Has the parent run the network, where the images of all its sandboxes share a GPU."""

    def __init__(self, network: Network) -> None:
        self._feature_maps = network.feature_maps
        self.size = call_parent(self._feature_maps, None)

    def run(self, square: Pixels) -> list[Array]:
        return list(call_parent(self._feature_maps, square))


class ImageProcessor:
    """Decodes an image, finds its mask, and renders its outputs."""

    def __init__(self, model: ModelFolder, timeout: float, gpu: bool) -> None:
        cv2.setNumThreads(1)
        AvifImagePlugin.DEFAULT_MAX_THREADS = 1
        self._model = model.open(_ParentBackend if gpu else open_backend)
        self._model.warm_up()  # Here it counts against no image's deadline.
        self._timeout = timeout

    def __call__(self, request: Request) -> Result:
        image = request.image
        try:
            photo = Photo(image, request.name) if isinstance(image, bytes) else as_photo(image)
        except (TypeError, ValueError) as error:
            raise UnreadableImageError(f"not a readable image: {error}") from error
        needs_pixels = any(output.needs_pixels for output in request.outputs.values())
        with within_limits(request.size or photo, self._timeout, needs_pixels):
            found = self._predict(photo, request)
            row: Row = found.as_row() | {"crops": []}
            files = {name: output.render(found, row) for name, output in request.outputs.items()}
        return Result(row, {name: file for name, file in files.items() if file})

    def _predict(self, photo: Photo, request: Request) -> Prediction:
        if request.mask is None:
            return self._model.predict(photo)
        size = request.size or photo.size
        try:
            mask = read_correction(request.mask)
        except UnreadableImageError as error:
            raise UnusableMaskError(str(error)) from error
        if mask.shape[::-1] != size:
            raise UnusableMaskError("it is {}x{}, not {}x{}".format(*mask.shape[::-1], *size))
        known = request.confidence
        if known is None:
            return Prediction(photo, mask, confidence(mask))
        return Prediction(photo, mask, known, is_exact=True)
