"""The work on one image. It runs in a sandbox."""

from functools import partial

import cv2
from PIL import AvifImagePlugin

from popout.backends.base import OpenBackend
from popout.backends.registry import open_backend
from popout.errors import UnreadableImageError, UnusableMaskError
from popout.models.config import KINDS
from popout.models.escalation import Escalation, in_use
from popout.models.model import as_photo
from popout.models.prediction import Prediction
from popout.models.registry import ModelFolder
from popout.ops.geometry import Box, confidence
from popout.ops.masks import read_correction
from popout.ops.photo import Photo
from popout.outputs.base import Row
from popout.processor.gpu import GpuClient
from popout.processor.limits import within_limits
from popout.processor.pool import Request, Result


class ImageProcessor:
    """Decodes an image, finds its mask, and renders its outputs. `gpu` is a server's address."""

    def __init__(
        self,
        model: ModelFolder,
        timeout: float,
        gpu: str | None,
        escalation: Escalation | None = None,
    ) -> None:
        cv2.setNumThreads(1)
        AvifImagePlugin.DEFAULT_MAX_THREADS = 1
        self._folders = in_use(model, escalation)
        backend: OpenBackend = partial(GpuClient, gpu) if gpu else open_backend
        self._models = {weights: it.open(backend) for weights, it in self._folders.items()}
        for loaded in self._models.values():
            loaded.warm_up()  # Here it counts against no image's deadline.
        self._first, self._escalation = model.config.sha256, escalation
        self._timeout = timeout + max(
            KINDS[it.config.kind].patience for it in self._folders.values()
        )

    def __call__(self, request: Request) -> Result:
        image = request.image
        try:
            photo = Photo(image, request.name) if isinstance(image, bytes) else as_photo(image)
        except (TypeError, ValueError) as error:
            raise UnreadableImageError(f"not a readable image: {error}") from error
        needs_pixels = any(output.needs_pixels for output in request.outputs.values())
        canvas = max((output.pixels for output in request.outputs.values()), default=0)
        with within_limits(request.size or photo, self._timeout, needs_pixels, canvas):
            row: Row = {"crops": []}
            if request.mask is None:
                found, weights = self._predict(photo, request.weights)
                row |= {"model": self._folders[weights].name, "weights": weights}
            else:
                found = self._from_mask(photo, request.mask, request)
            row |= found.as_row()
            files = {name: output.render(found, row) for name, output in request.outputs.items()}
        return Result(row, {name: file for name, file in files.items() if file})

    def _predict(self, photo: Photo, weights: str | None) -> tuple[Prediction, str]:
        """Run the model with these weights, or else the first and, if it doubts, the second."""
        found = self._models[weights or self._first].predict(photo)
        if not weights and (second := self._escalation) and found.confidence < second.below:
            return self._predict(photo, second.weights)
        return found, weights or self._first

    def _from_mask(self, photo: Photo, stored: bytes, request: Request) -> Prediction:
        size = request.size or photo.size
        try:
            mask = read_correction(stored)
        except UnreadableImageError as error:
            raise UnusableMaskError(str(error)) from error
        if mask.shape[::-1] != size:
            raise UnusableMaskError("it is {}x{}, not {}x{}".format(*mask.shape[::-1], *size))
        known = request.confidence
        faces = None if request.faces is None else [Box(**it) for it in request.faces]
        if known is None:
            return Prediction(photo, mask, confidence(mask), faces=faces)
        maker = self._models.get(request.weights or "")
        refine = maker.for_cutout if maker else None
        return Prediction(photo, mask, known, is_exact=True, refine=refine, faces=faces)
