import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from popout.ops.scenes import backdrops, drawing
from popout.ops.scenes.canvas import Canvas
from popout.ops.scenes.composer import Composer
from popout.ops.scenes.settings import Mix
from tests.support.photos import iou

KINDS = list(Mix().weights)
seeds = st.integers(0, 10**6).map(np.random.default_rng)


def red_disc(radius=20):
    """The object alone has any red."""
    mask = cv2.circle(np.zeros((90, 120), np.uint8), (55, 45), radius, 255, -1)
    return np.dstack([mask, 255 - mask, np.full_like(mask, 90)]), mask


def composer(seed=0, photos=None):
    return Composer(photos or [red_disc(r) for r in (12, 20, 28)], 96, np.random.default_rng(seed))


@pytest.mark.parametrize("kind", KINDS)
def test_a_seed_decides_a_scene_and_only_an_empty_one_has_no_object(kind):
    first, again, other = (composer(seed).compose(kind) for seed in (0, 0, 1))
    for image, mask in (first, other):
        assert (image.shape, image.dtype, mask.dtype) == ((*mask.shape, 3), np.uint8, np.uint8)
        assert max(mask.shape) <= 192
        assert mask.any() == (kind != "empty")
    assert all(map(np.array_equal, first, again))
    assert not np.array_equal(first[0], other[0])


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (40, 30)])
@pytest.mark.parametrize("level", [0, 255])
def test_any_photo_will_do(shape, level):
    photos = [(np.zeros((*shape, 3), np.uint8), np.full(shape, level, np.uint8))]
    made = composer(photos=photos)
    for kind in KINDS * 2:
        image, mask = made.compose(kind)
        assert mask.size
        assert image.shape == (*mask.shape, 3)


def test_small_subjects_are_small_and_tight_ones_fill_the_frame_but_keep_an_outline():
    made = composer()
    small, tight = (
        np.array([made.compose(kind)[1].mean() / 255 for _ in range(20)])
        for kind in ("small", "tight")
    )
    assert np.median(small) < 0.03
    assert np.median(tight) > 0.6
    assert tight.max() < 0.87


@given(seeds, st.floats(1, 4), st.floats(1, 4))
@settings(max_examples=20)
def test_widening_keeps_the_object_once_and_reflects_only_background(rng, down, across):
    image, mask = red_disc()
    wide, wide_mask = backdrops.widened(image, mask, np.array([down, across]), rng)
    assert wide_mask.shape == pytest.approx((90 * down, 120 * across), abs=2)
    assert wide_mask.sum() == mask.sum()
    np.testing.assert_array_equal(wide[..., 0], wide_mask)


def test_widening_is_padding_by_reflection_and_leaves_a_cut_subject_at_its_edge():
    image = np.random.default_rng(0).integers(0, 256, (10, 20, 3), np.uint8)
    mask = np.zeros((10, 20), np.uint8)
    mask[:, :12] = 255
    wide, _ = backdrops.widened(image, mask, np.array([3, 3]), np.random.default_rng(0))
    margin = np.pad(image[:, 12:], ((0, 0), (0, 40), (0, 0)), "symmetric")
    np.testing.assert_array_equal(wide, np.hstack([image[:, :12], margin]))


@given(seeds)
@settings(max_examples=20)
def test_scenery_holds_nothing_of_the_object(rng):
    scenery = backdrops.scenery(*red_disc(), (300, 50), rng)
    assert scenery.shape == (50, 300, 3)
    assert not scenery[..., 0].any()


def test_pasting_is_the_over_operator_for_picture_and_mask():
    rng = np.random.default_rng(0)
    under, layer = (rng.integers(0, 256, (9, 9, 4), np.uint8) for _ in range(2))
    canvas = Canvas(under[..., :3], under[..., 3])
    canvas.paste(Image.fromarray(layer), 0, 0)
    alpha = layer[..., 3:] / 255
    expected = alpha * np.dstack([layer[..., :3], np.full((9, 9), 255)]) + (1 - alpha) * under
    np.testing.assert_allclose(np.dstack(canvas.sample()), expected, atol=1)


def test_a_shadow_darkens_the_backdrop_and_is_not_in_the_mask():
    canvas = Canvas(np.full((90, 90, 3), (0, 200, 0), np.uint8))
    canvas.place(Image.new("RGBA", (9, 9), "red"), 0.5, np.random.default_rng(0), shadow=True)
    image, mask = canvas.sample()
    np.testing.assert_array_equal(image[..., 0], mask)
    assert image[..., 1][mask == 0].min() < 195


@pytest.mark.parametrize("draw", [drawing.logo, drawing.line_art, drawing.emblem])
@pytest.mark.parametrize("paper", [0, 128, 255])
def test_the_mask_of_a_graphic_is_its_ink(draw, paper):
    canvas = Canvas(np.full((700, 700, 3), paper, np.uint8))
    canvas.paste(draw(np.full(3, paper), np.random.default_rng(paper)), 0, 0)
    image, mask = canvas.sample()
    assert iou(255 * (np.abs(image.mean(2) - paper) >= 40), mask) > 0.85


def test_a_package_is_one_solid_object_whatever_is_printed_on_it():
    for seed in range(4):
        layer = drawing.package(red_disc()[0], np.zeros(3), np.random.default_rng(seed))
        solid = np.asarray(layer)[..., 3] > 127
        hull = cv2.convexHull(cv2.findNonZero(solid.view(np.uint8)))
        assert solid.sum() > 0.98 * cv2.contourArea(hull)
