"""A model that is one saliency network."""

import statistics
from collections.abc import Sequence

from popout.backends.base import Backend, OpenBackend
from popout.models.model import Model
from popout.models.prediction import Maps
from popout.models.registry import ModelFolder
from popout.ops import windows
from popout.ops.arrays import Grey, Pixels
from popout.ops.geometry import Box, confidence
from popout.ops.image import resize
from popout.ops.photo import Photo

_SMALL, _SMALL_FOR_A_CUTOUT = 0.3, 0.7
"""The shares of a photo up to which a window is worth a second look."""


class NetModel(Model):
    """`heads` names the network's outputs after its map.

    A network without any was released before there was a second look, and so its masks get none.
    """

    def __init__(self, backend: Backend, heads: Sequence[str] = ()) -> None:
        self._backend, self._heads, self.size = backend, heads, backend.size

    def saliency(self, photo: Photo) -> Grey:
        return self.maps(photo).saliency

    def maps(self, photo: Photo) -> Maps:
        first = self._look(photo.preview(self.size))
        if not (small := self._small_for_a_mask(photo)):
            return first
        found = windows.windows_round(first.saliency, photo.size)
        if not 0 < windows.share_of_frame(found, photo.size) <= small:
            return first
        mask = resize(first.saliency, *photo.size)
        closer = self._look_again(photo, mask, found) or [first.confidence]
        return Maps(mask, (first.confidence + statistics.fmean(closer)) / 2, first.faces)

    def for_cutout(self, photo: Photo, mask: Grey) -> Grey:
        found = windows.windows_round(mask, photo.size)
        share = windows.share_of_frame(found, photo.size)
        if self._small_for_a_mask(photo) < share <= _SMALL_FOR_A_CUTOUT:
            self._look_again(photo, mask := mask.copy(), found)
        return mask

    def _small_for_a_mask(self, photo: Photo) -> float:
        """Choose the largest window that pays: one pays if the first look missed much detail."""
        if not self._heads:
            return 0
        if windows.is_panorama(photo.size):
            return _SMALL_FOR_A_CUTOUT
        return _SMALL if min(photo.size) >= 2 * self.size else 0

    def _look(self, pixels: Pixels) -> Maps:
        saliency, *rest = self._backend(pixels)
        heads = dict(zip(self._heads, rest, strict=False))
        expected = 1 - float(heads["error"]) if "error" in heads else confidence(saliency)
        return Maps(saliency, expected, heads.get("faces"))

    def _look_again(self, photo: Photo, mask: Grey, found: list[Box]) -> list[float]:
        """Improve a mask in place. Returns the confidence of each look that was used."""
        looks = ((window, self._look(photo.part(window, self.size))) for window in found)
        return [it.confidence for window, it in looks if windows.blend(mask, window, it.saliency)]


def open_net(folder: ModelFolder, open_backend: OpenBackend) -> NetModel:
    return NetModel(open_backend(folder.network()), folder.config.heads)
