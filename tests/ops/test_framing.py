import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from popout.ops.framing import Frame, blurred, covering, placed, placement, rescaled
from tests.support.photos import painted, photo


def frame_of(box, **frame):
    return placement(np.asarray(painted(box, (200, 100))), Frame(**frame))


@pytest.mark.parametrize(
    ("box", "place"),
    [
        ((50, 20, 90, 40), (100, 300, 900, 700)),
        ((50, 20, 60, 60), (400, 100, 600, 900)),
        ((50, 80, 90, 100), (100, 600, 900, 1000)),
        ((0, 0, 40, 20), (0, 0, 800, 400)),
        ((160, 20, 200, 40), (200, 300, 1000, 700)),
        ((50, 0, 70, 100), (400, 0, 600, 1000)),
        ((0, 50, 200, 100), (0, 750, 1000, 1000)),
    ],
    ids=["wide", "tall", "cut below", "in a corner", "cut right", "spans", "cut on three sides"],
)
def test_a_subject_fills_its_share_and_stays_against_an_edge_that_cuts_it(box, place):
    assert frame_of(box, canvas=(1000, 1000), fill=0.8) == (box, place, (1000, 1000))


def test_a_subject_that_only_touches_the_edge_is_centred():
    alpha = np.array(painted((50, 20, 150, 70), (200, 100)))
    alpha[70:, 100] = 255
    assert placement(alpha, Frame(canvas=(100, 100), fill=0.5)).place == (25, 30, 75, 70)


@pytest.mark.parametrize(("other", "right"), [((190, 50, 192, 52), 110), ((190, 20, 192, 80), 192)])
def test_dust_does_not_count_on_a_canvas_but_a_stylus_does(other, right):
    alpha = np.maximum(painted((10, 10, 110, 90), (200, 100)), painted(other, (200, 100)))
    assert placement(alpha, Frame(canvas=(500, 500), fill=1)).part == (10, 10, right, 90)


def test_a_haze_moves_nothing_and_stays_as_far_as_the_canvas_goes():
    alpha = np.maximum(painted((50, 20, 90, 40), (200, 100)), np.uint8(20))
    where = placement(alpha, Frame(canvas=(100, 100), fill=0.8))
    assert where == ((45, 5, 95, 55), (0, 0, 100, 100), (100, 100))


@given(st.tuples(*[st.integers(0, 30)] * 4), st.tuples(*[st.integers(1, 90)] * 2), st.booleans())
def test_any_subject_lands_whole_on_any_canvas(corners, canvas, is_hazy):
    (x, y, width, height), rgba = corners, np.full((33, 47, 4), 9 * is_hazy, np.uint8)
    rgba[y : y + height + 1, x : x + width + 1] = 255
    where = placement(rgba[..., 3].copy(), Frame(canvas=canvas, fill=1))
    assert placed(rgba, where).shape == (*canvas[::-1], 4)
    assert np.count_nonzero(rgba[where.part.slices] == 255) == np.count_nonzero(rgba == 255)


@given(st.lists(st.tuples(st.integers(0, 59), st.integers(0, 39), st.integers(1, 255)), max_size=4))
def test_trimming_removes_only_and_all_transparent_margins(dots):
    rgba = np.zeros((40, 60, 4), np.uint8)
    for x, y, level in dots:
        rgba[y, x] = level
    image, where = Image.fromarray(rgba), placement(rgba[..., 3].copy(), Frame(trim=True))
    np.testing.assert_array_equal(placed(rgba, where), image.crop(image.getbbox()))


@pytest.mark.parametrize("size", [7, 33, 50, 190])
def test_scaling_leaves_no_dark_fringe(size):
    rgba = np.zeros((61, 61, 4), np.uint8)
    rgba[np.hypot(*np.ogrid[-30:31, -30:31]) < 25] = 255
    scaled = placed(rgba, placement(rgba[..., 3].copy(), Frame(size=size)))
    assert scaled.shape == (size, size, 4)
    assert scaled[scaled[..., 3] > 0][:, :3].min() == 255


@pytest.mark.parametrize("size", [(90, 68), (300, 225), (700, 525), (1100, 825), (2000, 1500)])
def test_rescaling_is_near_lanczos(size):
    image = photo().resize((1280, 960))
    expected = np.asarray(image.resize(size, Image.Resampling.LANCZOS), int)
    assert np.abs(rescaled(np.asarray(image), size) - expected).mean() < 3


def test_a_picture_covers_without_being_stretched():
    picture = np.asarray(painted((100, 0, 200, 100), (300, 100)))
    assert covering(picture, (50, 50)).min() == 255


def test_the_blurred_photo_has_nothing_of_the_subject():
    alpha = np.asarray(painted((100, 60, 220, 180)))
    pixels = np.where(alpha[..., None], (255, 0, 0), (0, 0, 200)).astype(np.uint8)
    assert blurred(pixels, alpha, (320, 240))[..., 0].max() < 20
