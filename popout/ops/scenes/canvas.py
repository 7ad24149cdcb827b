"""Compositing: RGBA layers go onto a picture, and their opacity into its mask."""

import math

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

from popout.ops.arrays import Grey, Pixels

Sample = tuple[Pixels, Grey]
"""A picture and its mask."""
Size = tuple[int, int]
"""Width and height, in pixels."""


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def scaled(layer: Image.Image, factor: float) -> Image.Image:
    width, height = (max(1, round(side * factor)) for side in layer.size)
    return layer.resize((width, height), Image.Resampling.BILINEAR)


def fitted(layer: Image.Image, width: float, height: float) -> Image.Image:
    """Scale a layer to the largest that fits in a box."""
    return scaled(layer, min(width / layer.width, height / layer.height))


def trimmed(layer: Image.Image) -> Image.Image:
    """Crop a layer's transparent margins."""
    return layer.crop(layer.getbbox())


class Canvas:
    """A picture whose mask follows what is pasted onto it."""

    def __init__(self, backdrop: Pixels, mask: Grey | None = None) -> None:
        self._picture = Image.fromarray(backdrop)
        self.width, self.height = self._picture.size
        self._mask = Image.new("L", self._picture.size) if mask is None else Image.fromarray(mask)

    def paste(self, layer: Image.Image, left: int, top: int) -> None:
        """Lay an object over the picture, and add it to the mask."""
        self._picture.paste(layer, (left, top), layer)
        self._mask.paste(255, (left, top), layer)

    def place(self, layer: Image.Image, share: float, rng: Generator, shadow: bool = False) -> None:
        """Paste an object at a random place, scaled to this share of the picture's sides."""
        layer = fitted(layer, share * self.width, share * self.height)
        room = np.array([self.width - layer.width, self.height - layer.height])
        left, top = (room * rng.beta(2, 2, 2)).astype(int).tolist()
        if shadow:
            self._cast_shadow(layer, left, top, rng)
        self.paste(layer, left, top)

    def _cast_shadow(self, layer: Image.Image, left: int, top: int, rng: Generator) -> None:
        """Darken the floor under an object, or the wall behind it. The mask does not change."""
        on_floor = rng.random() < 0.7
        squash, slant = (rng.uniform(0.05, 0.3), rng.normal(0, 0.2)) if on_floor else (1, 0)
        x, y = rng.uniform((-0.05, 0), (0.05, 0.05)) * max(layer.size)
        foot = layer.height
        matrix = [[1, -slant, left + x + slant * foot], [0, squash, top + y + (1 - squash) * foot]]
        shade = cv2.warpAffine(np.asarray(layer)[..., 3], np.array(matrix), self._picture.size)
        blur = 2 * round(log_uniform(rng, 0.01, 0.08) * max(layer.size)) + 1
        shade = cv2.blur(cv2.blur(shade, (blur, blur)), (blur, blur)) * rng.uniform(0.15, 0.65)
        self._picture.paste((0, 0, 0), None, Image.fromarray(shade.astype(np.uint8)))

    def sample(self) -> Sample:
        return np.asarray(self._picture), np.asarray(self._mask)
