"""The kinds of scene. `Mix` describes each."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageOps

from popout.ops.arrays import Array, Grey, Pixels
from popout.ops.geometry import SALIENT
from popout.ops.image import resize
from popout.ops.net.augment import empty_scene
from popout.ops.scenes import backdrops, drawing
from popout.ops.scenes.canvas import Canvas, Sample, Size, fitted, log_uniform, trimmed

_GREY = np.full(3, 128)
_MOST_FILLED = 0.85
"""The share of a view that its subject may cover. With no outline left, it is an empty texture."""


class Composer:
    """Makes scenes from some photos. It has a method for each kind of `Mix`.

    Args:
        photos: Pictures with their masks. Every object and backdrop that is not drawn is theirs.
        side: The shorter side of a composed scene, in pixels.
        rng: Decides everything else.
    """

    def __init__(self, photos: Sequence[Sample], side: int, rng: Generator) -> None:
        self._photos, self._side, self._rng = photos, side, rng
        self._subjects = [photo for photo in photos if photo[1].max() >= SALIENT]
        self._whole = [photo for photo in self._subjects if _is_whole(photo[1])]
        # These have the most background, and so need the fewest reflections of it.
        self._roomy = sorted(self._whole, key=lambda it: it[1].mean())[: len(self._whole) // 3]

    def compose(self, kind: str) -> Sample:
        """Make a scene of this kind, with no side above twice `side`."""
        make: Callable[[], Sample] = getattr(self, kind)
        image, mask = make()
        size = [min(side, 2 * self._side) for side in mask.shape[::-1]]
        return resize(image, *size), resize(mask, *size)

    def small(self) -> Sample:
        rng = self._rng
        if self._chance(0.7):
            factors = log_uniform(rng, 1.2, 2.6) * rng.uniform(0.9, 1.1, 2)
            return backdrops.widened(*self._pick(self._roomy), factors, rng)
        # In clutter, a speck would be no more salient than the things around it.
        is_plain = self._chance(0.3)
        canvas = Canvas(self._backdrop(self._size(), plain=is_plain))
        canvas.place(self._object(), log_uniform(rng, 0.02 if is_plain else 0.1, 0.35), rng)
        return canvas.sample()

    def several(self) -> Sample:
        rng = self._rng
        if self._chance(0.35):
            canvas = Canvas(*self._pick(self._roomy))
            for _ in range(rng.integers(1, 3)):
                canvas.place(self._object(), rng.uniform(0.25, 0.5), rng)
            return canvas.sample()
        size = round(self._side * rng.uniform(1.2, 2.2)), self._side
        canvas = Canvas(self._backdrop(size, plain=0.4))
        self._line_up(canvas, int(rng.integers(2, 9)))
        return canvas.sample()

    def studio(self) -> Sample:
        return self._in_studio(self._object(), backdrops.plain(self._size(), self._rng))

    def white(self) -> Sample:
        pixels, rng = np.array(self._object()), self._rng
        grey = pixels[..., :3].mean(2, keepdims=True)
        colours = grey + rng.uniform(0, 0.5) * (pixels[..., :3] - grey)
        # The brighter parts go nearly white, and the darkest stay, as on a white appliance.
        bright = np.quantile(grey[pixels[..., 3] > 0], rng.uniform(0.05, 0.5))
        lifted = rng.uniform(205, 240) + rng.uniform(0.15, 0.4) * (colours - bright)
        pixels[..., :3] = (lifted - rng.uniform(0, 2) * (bright - colours).clip(0)).clip(0, 251)
        return self._in_studio(Image.fromarray(pixels), backdrops.plain(self._size(), rng, True))

    def tight(self) -> Sample:
        return self._zoomed(*(self.studio() if self._chance(0.2) else self._pick(self._subjects)))

    def plants(self) -> Sample:
        rng = self._rng
        backdrop = cv2.GaussianBlur(self._backdrop(self._size(), 0.4), (0, 0), rng.uniform(0.5, 4))
        sample = self._in_studio(drawing.plant(rng), backdrop)
        return self._zoomed(*sample) if self._chance(0.5) else sample

    def graphics(self) -> Sample:
        rng = self._rng
        backdrop = backdrops.plain(self._size(), rng, self._chance(0.4))
        draw = (drawing.logo, drawing.line_art, drawing.emblem)[rng.choice(3, p=(0.5, 0.4, 0.1))]
        layer = draw(_mean_colour(backdrop), rng)
        # A graphic's page tends to have its shape.
        aspect = np.clip(layer.width / layer.height * log_uniform(rng, 0.6, 1.3), 0.5, 4)
        canvas = Canvas(resize(backdrop, *self._size(aspect)))
        canvas.place(layer, rng.uniform(0.55, 0.95), rng)
        return canvas.sample()

    def packaging(self) -> Sample:
        backdrop = self._backdrop(self._size(), plain=0.8)
        picture = (self.several() if self._chance(0.2) else self._pick(self._subjects))[0]
        layer = drawing.package(picture, _mean_colour(backdrop), self._rng)
        return self._in_studio(layer, backdrop)

    def panorama(self) -> Sample:
        rng = self._rng
        aspect, is_tall = log_uniform(rng, 2.2, 11), self._chance(0.15)
        if self._chance(0.4):
            factors = np.array([aspect / 2, 1] if is_tall else [1, aspect / 1.3])
            return backdrops.widened(*self._pick(self._roomy), factors, rng)
        canvas = Canvas(self._backdrop(self._size(2 / (aspect + 2) if is_tall else aspect), 0.3))
        for _ in range(rng.choice([1, 1, 2, 3])):
            canvas.place(self._object(), rng.uniform(0.4, 0.9), rng)
        return canvas.sample()

    def empty(self) -> Sample:
        if self._chance(0.65):
            return empty_scene(*self._pick(self._photos), self._rng)
        return Canvas(self._backdrop(self._size(log_uniform(self._rng, 0.7, 3)), 0.25)).sample()

    def _chance(self, probability: float) -> bool:
        return bool(self._rng.random() < probability)

    def _pick(self, preferred: Sequence[Sample]) -> Sample:
        photos = preferred or self._subjects or self._photos
        return photos[int(self._rng.integers(len(photos)))]

    def _size(self, aspect: float | None = None) -> Size:
        aspect = aspect or log_uniform(self._rng, 0.7, 1.6)
        return round(self._side * max(aspect, 1)), round(self._side / min(aspect, 1))

    def _backdrop(self, size: Size, plain: float) -> Pixels:
        """Make a photo's scenery or, with the chance `plain`, a studio's backdrop."""
        if self._chance(plain):
            return backdrops.plain(size, self._rng)
        return backdrops.scenery(*self._pick(self._roomy), size, self._rng)

    def _object(self) -> Image.Image:
        """Cut a photo's objects out, sometimes in flat colours. A few objects are drawn."""
        if not self._subjects or self._chance(0.07):
            return drawing.emblem(_GREY, self._rng)
        image, mask = self._pick(self._whole)
        if self._chance(0.1):
            image = cv2.medianBlur(image, 9) // 64 * 80
        # An annotated outline tends to hold a rim of the old background.
        inner = cv2.blur(cv2.erode(mask, np.ones((2, 2), np.uint8)), (2, 2))
        alpha = inner if inner.max() >= SALIENT else mask
        layer = trimmed(Image.fromarray(np.dstack([image, alpha])))
        return ImageOps.mirror(layer) if self._chance(0.5) else layer

    def _in_studio(self, layer: Image.Image, backdrop: Pixels) -> Sample:
        canvas = Canvas(backdrop)
        canvas.place(layer, self._rng.uniform(0.55, 0.98), self._rng, self._chance(0.7))
        return canvas.sample()

    def _line_up(self, canvas: Canvas, count: int) -> None:
        """Stand objects side by side, alike or different, in one row or two."""
        rng, first, alike = self._rng, self._object(), self._chance(0.35)
        rows = 2 if count > 3 and self._chance(0.4) else 1
        columns = -(-count // rows)
        width, height = canvas.width / columns, canvas.height / rows
        for number in range(count):
            layer = first if alike else self._object()
            if layer.width > layer.height and width < height / 2:
                layer = layer.transpose(Image.Transpose.ROTATE_90)
            layer = fitted(layer, width * rng.uniform(0.7, 1.2), height * rng.uniform(0.6, 0.95))
            row, column = divmod(number, columns)
            left = (column + rng.normal(0.5, 0.07)) * width - layer.width / 2
            top = row * height + (height - layer.height) * rng.uniform(0.4, 0.9)
            canvas.paste(layer, round(left), round(top))

    def _zoomed(self, image: Pixels, mask: Grey) -> Sample:
        """Crop to the objects' box, or a little inside it."""
        x, y, width, height = cv2.boundingRect((mask >= SALIENT).view(np.uint8))
        if min(width, height) < 8:
            return image, mask
        box, inwards = np.array([x, y, x + width, y + height]), np.outer((1, -1), (width, height))
        for cuts in (*self._rng.uniform(-0.05, 0.2, (3, 4)), -0.04):
            left, top, right, bottom = (box + cuts * inwards.ravel()).clip(0).astype(int)
            if mask[top:bottom, left:right].mean() < 255 * _MOST_FILLED:
                break
        return image[top:bottom, left:right], mask[top:bottom, left:right]


def _is_whole(mask: Grey) -> bool:
    """Tell whether the frame leaves the objects uncut."""
    frame = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
    return bool(np.mean(frame >= SALIENT) < 0.01)


def _mean_colour(pixels: Pixels) -> Array:
    return np.array(cv2.mean(pixels)[:3])
