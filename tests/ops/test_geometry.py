from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from popout.errors import PopoutError
from popout.ops.aspect import parse_aspect
from popout.ops.geometry import Box, Layout, confidence


def drawn(width, height, *boxes):
    mask = np.zeros((height, width), np.uint8)
    for box in boxes:
        mask[Box(*box).slices] = 255
    return mask


@given(st.integers(40, 3000), st.integers(40, 3000), st.floats(0, 0.6), st.floats(0, 0.6))
def test_a_box_is_exact_at_any_size(width, height, left, top):
    x, y = int(left * width), int(top * height)
    box = Box(x, y, x + width // 3, y + height // 3)
    layout = Layout(drawn(width, height, box))
    assert layout.objects == [box] == [layout.box]
    assert layout.area == pytest.approx(1 / 9, abs=0.015)
    assert layout.focal_point == pytest.approx((x + width // 3 / 2, y + height // 3 / 2), abs=4)


def test_specks_do_not_stretch_the_box():
    small, large = Box(250, 40, 290, 90), Box(100, 100, 200, 200)
    layout = Layout(drawn(400, 300, small, large, (2, 2, 10, 10), (390, 290, 391, 291)))
    assert layout.objects == [large, small]
    assert layout.box == (100, 40, 290, 200)


def test_an_empty_mask_has_no_box_and_a_centred_crop():
    layout = Layout(drawn(400, 300))
    assert (layout.box, layout.focal_point, layout.objects, layout.area) == (None, None, [], 0)
    assert layout.crop(Fraction(1)) == (50, 0, 350, 300)


@given(st.integers(0, 10**6), st.fractions(Fraction(1, 5), 1))
def test_a_sideways_crop_keeps_as_much_as_any_window(seed, aspect):
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, (360, 160), (4, 2))
    mask = drawn(400, 200, *np.hstack([corners, corners + rng.integers(10, 90, (4, 2))]))
    window = Layout(mask).crop(aspect)
    width = round(200 * aspect)
    assert (window.x1 - window.x0, window.y0, window.y1) == (width, 0, 200)
    assert mask[window.slices].sum() >= 0.999 * max(
        mask[:, x : x + width].sum() for x in range(401 - width)
    )


@given(st.integers(1, 700), st.integers(1, 700), st.fractions(Fraction(1, 50), 50))
def test_a_crop_is_never_empty_or_outside(width, height, aspect):
    window = Layout(drawn(width, height, (width // 2, height // 2, width, height))).crop(aspect)
    assert 0 <= window.x0 < window.x1 <= width
    assert 0 <= window.y0 < window.y1 <= height
    assert window.x1 - window.x0 == width or window.y1 - window.y0 == height


def test_a_subject_that_fits_is_centred():
    assert Layout(drawn(900, 300, (500, 50, 600, 250))).crop(Fraction(1)) == (400, 0, 700, 300)


def test_a_subject_that_does_not_fit_keeps_its_head():
    head, body = (130, 100, 170, 200), (60, 200, 240, 800)
    window = Layout(drawn(300, 900, head, body)).crop(Fraction(1))
    assert 85 <= window.y0 <= 100


def test_a_small_thing_above_does_not_pull_the_crop_off_the_subject():
    window = Layout(drawn(300, 900, (10, 10, 60, 60), (60, 600, 240, 850))).crop(Fraction(1))
    assert window.y0 <= 600
    assert window.y1 >= 850


def test_confidence_is_the_expected_iou():
    rng = np.random.default_rng(0)
    saliency = (255 * rng.beta(0.3, 0.5, (300, 300))).astype(np.uint8)
    truth, chosen = rng.random(saliency.shape) < saliency / 255, saliency >= 128
    assert confidence(saliency) == pytest.approx(
        (truth & chosen).sum() / (truth | chosen).sum(), abs=0.01
    )
    assert confidence(drawn(9, 9)) == confidence(drawn(9, 9, (1, 1, 5, 5))) == 1


@pytest.mark.parametrize("text", ["16:9", "16x9", "16/9", " 16 : 9 ", "16X9"])
def test_ratios_as_people_write_them(text):
    assert parse_aspect(text) == ("16:9", Fraction(16, 9))


@pytest.mark.parametrize("text", ["", "wide", "0:1", "1:0", "-1:1", "1:1:1", "../1"])
def test_other_text_is_not_a_ratio(text):
    with pytest.raises(PopoutError, match="WIDTH:HEIGHT"):
        parse_aspect(text)
