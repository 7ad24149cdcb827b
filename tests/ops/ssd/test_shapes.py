import cv2
import numpy as np
import pytest

from popout.ops.ssd.shapes import MEAN_COLOUR, average, crops, encode, relative
from tests.support.photos import photo

BOXES = np.array([[0, 0, 60, 40], [7, 3, 30, 37], [50, 30, 60, 40], [20, 5, 57, 14]], np.int16)


@pytest.mark.parametrize("side", [1, 8, 16, 24])
def test_a_label_is_whether_half_its_cell_is_salient(side):
    mask = np.uint8(255) * (cv2.blur(np.random.default_rng(0).random((40, 60)), (7, 7)) > 0.5)
    for (x0, y0, x1, y1), found in zip(BOXES, encode(mask, BOXES, side), strict=True):
        enlarged = (mask[y0:y1, x0:x1] > 0).repeat(side, 0).repeat(side, 1)
        shares = enlarged.reshape(side, y1 - y0, side, x1 - x0).mean((1, 3))
        np.testing.assert_array_equal(found, 255 * (shares >= 0.5))


@pytest.mark.parametrize("side", [1, 16])
def test_the_average_is_equation_3(side):
    boxes, shapes = BOXES[1:], np.random.default_rng(0).random((3, side, side), np.float32)
    padded, covered = np.zeros((2, 3, 40, 60))
    for k, (x0, y0, x1, y1) in enumerate(boxes):
        padded[k, y0:y1, x0:x1], covered[k, y0:y1, x0:x1] = (
            cv2.resize(shapes[k], (x1 - x0, y1 - y0)),
            1,
        )
    count = covered.sum(0)
    assert set(count.flat) == {0, 1, 2}
    expected = np.where(count > 0, padded.sum(0) / count.clip(1), 0)
    np.testing.assert_allclose(average(shapes, boxes, 40, 60), expected, atol=1e-5)


def test_the_context_is_alpha_times_the_box_and_padded_with_the_mean_colour():
    pixels = np.asarray(photo())
    ((fine, context),) = crops(
        pixels, relative(np.array([[10, 100, 74, 164]]), pixels.shape), (1, 2), 64
    )
    np.testing.assert_array_equal(fine, pixels[100:164, 10:74])
    padded = cv2.copyMakeBorder(pixels, 0, 0, 22, 0, cv2.BORDER_CONSTANT, value=MEAN_COLOUR)
    np.testing.assert_allclose(context, cv2.resize(padded[68:196, :128], (64, 64)), atol=1)
