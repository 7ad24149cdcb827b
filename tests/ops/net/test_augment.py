import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from popout.ops.net.augment import augment, background_crop, empty_scene
from tests.support.photos import iou

seeds = st.integers(0, 10**6).map(np.random.default_rng)


def white_box():
    mask = np.zeros((120, 160), np.uint8)
    mask[30:80, 70:130] = 255
    return np.dstack([mask] * 3), mask


@given(seeds)
def test_the_mask_moves_with_the_image(rng):
    image, mask = augment(*white_box(), 128, rng)
    assert image.shape == (128, 128, 3)
    assert iou(image[..., 1], mask) > 0.85


@given(seeds)
def test_a_background_crop_misses_the_object(rng):
    crop = background_crop(*white_box(), rng)
    assert crop.shape[0] >= 30
    assert crop.shape[1] >= 40
    assert not crop.any()


@given(seeds)
def test_an_image_without_background_still_gives_an_empty_scene(rng):
    image, full = white_box()[0], np.full((120, 160), 255, np.uint8)
    assert background_crop(image, full, rng) is None
    scene, mask = empty_scene(image, full, rng)
    assert scene.shape == (*mask.shape, 3)
    assert not mask.any()
