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


def test_an_empty_mask_has_no_box():
    layout = Layout(drawn(400, 300))
    assert (layout.box, layout.focal_point, layout.objects, layout.area) == (None, None, [], 0)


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
