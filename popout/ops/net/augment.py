"""Variations of training samples, and scenes that hold no object."""

from collections.abc import Sequence

import cv2
import numpy as np

from popout.ops.arrays import Array, Grey, Pixels
from popout.ops.image import resize


def augment(image: Pixels, mask: Grey, size: int, rng: np.random.Generator) -> tuple[Pixels, Grey]:
    """Make a randomly framed and coloured view of a sample, `size` pixels square.

    The mask may have several channels, which move together.
    """
    (view,), mask = augment_at(image, mask, [size], rng)
    return view, mask


def augment_at(
    image: Pixels, mask: Grey, sizes: Sequence[int], rng: np.random.Generator
) -> tuple[list[Pixels], Grey]:
    """Make one view as `augment` does, at each of these sizes. The mask gets the first."""
    first = sizes[0]
    if rng.random() < 0.5:
        image, mask = cv2.flip(image, 1), cv2.flip(mask, 1)
    if rng.random() < 0.75:
        image, mask = _reframe(image, mask, rng)
    if rng.random() < 0.08:
        # Empty scenes are small crops. Without small objects too, blur would mean "empty".
        image = resize(image, *rng.integers(first // 3, first * 3 // 4, 2).tolist())
    colours = _recolouring(rng)
    views = [cv2.transform(resize(image, size, size), colours) for size in sizes]
    return views, resize(mask, first, first)


def random_crop(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Crop a window of 40% to 85% a side, anywhere."""
    extent = np.array(image.shape[:2])
    height, width = sides = np.ceil(extent * rng.uniform(0.4, 0.85, 2)).astype(int)
    top, left = rng.integers(extent - sides + 1)
    return image[top : top + height, left : left + width]


def pad_with_augmented(squares: Pixels, count: int) -> Pixels:
    """Add augmented views of these images until there are `count`."""
    rng = np.random.default_rng(0)
    again = (squares[number % len(squares)] for number in range(len(squares), count))
    return np.stack([*squares, *(augment(one, one[..., 0], len(one), rng)[0] for one in again)])


def _reframe(image: Pixels, mask: Grey, rng: np.random.Generator) -> tuple[Pixels, Grey]:
    """Zoom in or out, stretch, shift and sometimes tilt. The picture is mirrored past its edges."""
    extent = np.array(mask.shape[1::-1])
    view = np.maximum(
        1, extent * np.exp(rng.uniform(-0.25, 0.25) + rng.uniform(-0.1, 0.1, 2))
    ).astype(int)
    angle = rng.uniform(-12, 12) if rng.random() < 0.3 else 0
    matrix = cv2.getRotationMatrix2D((extent / 2).tolist(), angle, 1)
    matrix[:, 2] = matrix[:, 2] + np.round((view - extent) * rng.random(2))
    image, mask = (
        cv2.warpAffine(layer, matrix, view.tolist(), borderMode=cv2.BORDER_REFLECT_101)
        for layer in (image, mask)
    )
    return image, mask


def _recolouring(rng: np.random.Generator) -> Array:
    """Draw an affine map of colours, which changes saturation, contrast, tint and brightness."""
    saturation = 0 if rng.random() < 0.05 else rng.uniform(0.7, 1.3)
    mixing = saturation * np.eye(3) + (1 - saturation) * np.array([0.299, 0.587, 0.114])
    contrast = rng.uniform(0.75, 1.2)
    offset = np.full((3, 1), 115 * (1 - contrast) + rng.uniform(-20, 20))
    return np.hstack([contrast * rng.uniform(0.95, 1.05, (3, 1)) * mixing, offset])


def background_crop(image: Pixels, mask: Grey, rng: np.random.Generator) -> Pixels | None:
    """Crop the largest of many random windows that miss the object, a quarter a side or more."""
    extent = np.array(mask.shape)
    sides = np.ceil(extent * rng.uniform(0.25, 0.8, (300, 2))).astype(int)
    starts = (rng.random((300, 2)) * (extent - sides + 1)).astype(int)
    (top, left), (bottom, right) = starts.T, (starts + sides).T
    sums = cv2.integral((mask > 0).view(np.uint8))
    covered = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    areas = sides.prod(axis=1) * (covered == 0)
    best = areas.argmax()
    return image[top[best] : bottom[best], left[best] : right[best]] if areas[best] else None


def empty_scene(image: Pixels, mask: Grey, rng: np.random.Generator) -> tuple[Pixels, Grey]:
    """Make a sample without an object: mostly this one's background, else a colour or gradient."""
    scene = background_crop(image, mask, rng) if rng.random() < 0.85 else None
    if scene is None:
        corners = rng.uniform(
            -40, 295, (rng.integers(1, 3), rng.integers(1, 3), rng.choice([1, 3]))
        )
        smooth = cv2.resize(corners * np.ones(3), mask.shape[::-1])
        noise = rng.normal(0, rng.choice([0, 0, 3, 12]), smooth.shape)
        scene = (smooth + noise).clip(0, 255).astype(np.uint8)
    return scene, np.zeros(scene.shape[:2], np.uint8)
