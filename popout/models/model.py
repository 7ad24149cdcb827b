"""The interface that every method has."""

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image

from popout.errors import UnreadableImageError
from popout.models.prediction import Maps, Prediction
from popout.ops import formats
from popout.ops.arrays import Grey, Pixels
from popout.ops.geometry import confidence
from popout.ops.photo import Photo

ImageLike = str | os.PathLike[str] | IO[bytes] | bytes | Image.Image | Pixels | Photo


class Model(ABC):
    """Finds the salient objects of photos. One model may be called from several threads."""

    size: int
    """The side at which it works, in pixels."""

    @abstractmethod
    def saliency(self, photo: Photo) -> Grey:
        """Compute a photo's saliency map, at any size.

        Args:
            photo: It decodes on demand, so a model pays only for the detail that it asks for.
        """

    def maps(self, photo: Photo) -> Maps:
        """Compute the saliency map, and whatever else this model knows of a photo.

        Args:
            photo: As for `saliency`.
        """
        return Maps(saliency := self.saliency(photo), confidence(saliency))

    def for_cutout(self, photo: Photo, mask: Grey) -> Grey:
        """Improve one of this model's masks, where that is worth its time only for a cut-out.

        Args:
            photo: As for `saliency`.
            mask: It has the photo's size, and is not changed.
        """
        return mask

    def warm_up(self) -> None:  # noqa: B027
        """Compile now whatever the first image would have to wait for."""

    def predict(self, image: ImageLike) -> Prediction:
        """Find the salient objects of one image. One that is already cut out needs no model.

        Args:
            image: A path, a binary file object, a file's bytes, a PIL image, or a uint8 array in
                grey, RGB or RGBA.

        Raises:
            UnreadableImageError: The file is broken, or too large.
        """
        photo = as_photo(image)
        if photo.own_mask is not None:
            return Prediction(photo, photo.own_mask, 1.0, is_exact=True)
        return Prediction.from_maps(photo, self.maps(photo), self.for_cutout)


def as_photo(image: ImageLike) -> Photo:
    """Wrap any kind of image that `Model.predict` takes."""
    if isinstance(image, Photo):
        return image
    if isinstance(image, str | os.PathLike):
        path = Path(image).expanduser()
        if path.stat().st_size > formats.MAX_BYTES:
            raise UnreadableImageError(formats.TOO_MANY_BYTES)
        return Photo(path.read_bytes(), path.name)
    if hasattr(image, "read"):
        image = formats.read_within_limit(image)  # type: ignore[arg-type]
    if isinstance(image, bytes | bytearray | memoryview):
        return Photo(bytes(image))
    if isinstance(image, Image.Image):
        # The caller may close or change theirs before asking for a cut-out.
        return Photo(image.copy())
    if not isinstance(image, np.ndarray):
        raise TypeError(
            f"expected a path, a file, bytes, a PIL image or an array, not {type(image).__name__}"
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
