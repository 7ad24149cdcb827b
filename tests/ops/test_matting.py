import cv2
import numpy as np
import pytest
from PIL import Image

from popout.ops.matting import cut_out, lay_over

RED = np.array([220, 40, 30])


def disc(side, radius, softness):
    y, x = np.mgrid[:side, :side] - side / 2
    return 1 / (1 + np.exp(((np.hypot(x, y) - radius) / softness).clip(-50, 50)))


@pytest.mark.parametrize("side", [300, 1500])
@pytest.mark.parametrize("backdrop", [(0, 0, 0), (20, 230, 40), (255, 255, 255)])
@pytest.mark.parametrize("error", [-0.003, 0.003])
def test_the_edge_moves_onto_the_photos_and_keeps_no_backdrop(side, backdrop, error):
    truth = disc(side, 0.3 * side, 0.4)
    pixels = (truth[..., None] * RED + (1 - truth[..., None]) * backdrop).round().astype(np.uint8)
    mask = (255 * disc(side, (0.3 + error) * side, side / 300)).round().astype(np.uint8)
    result = cut_out(pixels, mask)
    alpha = result[..., 3] / 255
    assert np.abs(alpha - truth).sum() < 0.5 * np.abs(mask / 255 - truth).sum()
    assert (np.abs(result[..., :3] - RED).max(axis=2) * alpha).max() < 30


def test_the_inside_is_untouched_and_the_backdrop_is_not_stored():
    pixels = np.random.default_rng(0).integers(1, 256, (600, 600, 3), np.uint8)
    mask = (255 * disc(600, 150, 2)).round().astype(np.uint8)
    result = cut_out(pixels, mask)
    inside, outside = (cv2.erode(side, np.ones((9, 9), np.uint8)) == 255 for side in (mask, ~mask))
    np.testing.assert_array_equal(result[inside], np.insert(pixels[inside], 3, 255, axis=1))
    assert not result[outside].any()


@pytest.mark.parametrize("colour", [(255, 200, 0, 255), (0, 0, 255, 100)])
def test_a_background_is_pillows_composite(colour):
    rgba = np.random.default_rng(0).integers(0, 256, (600, 9, 4), np.uint8)
    expected = Image.alpha_composite(Image.new("RGBA", (9, 600), colour), Image.fromarray(rgba))
    lay_over(rgba, colour)
    np.testing.assert_array_equal(rgba, expected)


@pytest.mark.parametrize("shape", [(1, 1), (1, 700), (3, 2)])
@pytest.mark.parametrize("level", [0, 128, 255])
def test_tiny_and_uniform_masks(shape, level):
    result = cut_out(np.full((*shape, 3), 77, np.uint8), np.full(shape, level, np.uint8))
    assert np.abs(result[..., 3].astype(int) - level).max() <= 1
    assert (result[..., :3] == (77 if level else 0)).all()
