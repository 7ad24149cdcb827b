import cv2
import numpy as np
import pytest

from popout.ops.png import encode_png
from tests.support.photos import decode
from tests.support.profiles import SWAPPED


@pytest.mark.parametrize("shape", [(1, 1), (1, 300_000), (3000, 1), (701, 523)])
@pytest.mark.parametrize(("channels", "mode"), [((), "L"), ((3,), "RGB"), ((4,), "RGBA")])
def test_pillow_and_libpng_read_back_every_pixel(shape, channels, mode):
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, *channels), np.uint8)
    pixels[len(pixels) // 2 :] //= 128
    image = decode(data := encode_png(pixels))
    assert image.mode == mode
    np.testing.assert_array_equal(image, pixels)
    theirs = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    np.testing.assert_array_equal(
        theirs[..., [2, 1, 0, 3][: channels[0]]] if channels else theirs, pixels
    )


def test_a_view_of_an_array_and_a_profile_are_kept():
    pixels = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)[::-2, 5:30]
    image = decode(encode_png(pixels, SWAPPED))
    np.testing.assert_array_equal(image, pixels)
    assert image.info["icc_profile"] == SWAPPED
