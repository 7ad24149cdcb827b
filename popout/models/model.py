"""The interface that every method has."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from popout.errors import UnreadableImageError
from popout.models.prediction import Prediction
from popout.ops import formats
from popout.ops.arrays import Grey, Pixels
from popout.ops.photo import Photo

ImageLike = str | os.PathLike[str] | bytes | Image.Image | Pixels | Photo


class Model(ABC):
    """Maps RGB images to saliency maps. One model may be called from several threads."""

    size: int
    """The side at which it works. A larger photo is decoded only this finely."""

    @abstractmethod
    def maps(self, images: Sequence[Pixels]) -> list[Grey]:
        """A map for each image, at the model's own size. Each depends on its image alone."""

    def warm_up(self) -> None:  # noqa: B027
        """Compile now whatever the first image would have to wait for."""

    def predict(self, image: ImageLike) -> Prediction:
        """Find the salient objects of a path, a file's bytes, a PIL image or an RGB array."""
        photo = _as_photo(image)
        return Prediction.from_map(photo, self.maps([photo.preview(self.size)])[0])


def _as_photo(image: ImageLike) -> Photo:
    if isinstance(image, Photo):
        return image
    if isinstance(image, str | os.PathLike):
        path = Path(image).expanduser()
        if path.stat().st_size > formats.MAX_BYTES:
            raise UnreadableImageError(formats.TOO_MANY_BYTES)
        return Photo(path.read_bytes(), path.name)
    if isinstance(image, bytes | bytearray | memoryview):
        return Photo(bytes(image))
    if isinstance(image, Image.Image):
        return Photo(
            image.copy()
        )  # The caller may close or change theirs before asking for a cut-out.
    if not isinstance(image, np.ndarray):
        raise TypeError(
            f"expected a path, bytes, a PIL image or an array, not {type(image).__name__}"
        )
    if (
        image.dtype != np.uint8
        or image.ndim < 2
        or image.shape[2:] not in ((), (3,), (4,))
        or not image.size
    ):
        raise ValueError(
            f"expected uint8 of shape (H, W), (H, W, 3) or (H, W, 4), "
            f"not {image.dtype} {image.shape}"
        )
    return Photo(Image.fromarray(image).copy())
