from fractions import Fraction

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from popout.ops.cropping import find_crop, find_faces
from popout.ops.geometry import Box, Layout
from tests.ops.test_geometry import drawn

SQUARE = Fraction(1)


def window(mask, aspect=SQUARE, faces=None):
    return find_crop(Layout(mask), faces and [Box(*face) for face in faces], aspect).window


def test_an_empty_scene_is_cropped_in_the_centre():
    assert find_crop(Layout(drawn(400, 300)), None, SQUARE) == ((50, 0, 350, 300), None, None)


@given(st.integers(0, 10**6), st.fractions(Fraction(1, 5), 1))
def test_a_sideways_crop_keeps_most_of_what_any_window_does_and_says_how_much(seed, aspect):
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, (360, 160), (4, 2))
    mask = drawn(400, 200, *np.hstack([corners, corners + rng.integers(10, 90, (4, 2))]))
    box, kept, _ = find_crop(Layout(mask), None, aspect)
    width = round(200 * aspect)
    assert (box.x1 - box.x0, box.y0, box.y1) == (width, 0, 200)
    assert kept == pytest.approx(mask[box.slices].sum() / mask.sum())
    assert kept >= 0.7 * np.convolve(mask.sum(0), np.ones(width), "valid").max() / mask.sum()


@given(st.integers(1, 700), st.integers(1, 700), st.fractions(Fraction(1, 50), 50), st.booleans())
def test_a_crop_is_never_empty_or_outside(width, height, aspect, has_face):
    corner = width // 2, height // 2, width, height
    box = window(drawn(width, height, corner), aspect, [corner] * has_face)
    assert 0 <= box.x0 < box.x1 <= width
    assert 0 <= box.y0 < box.y1 <= height
    assert box.x1 - box.x0 == width or box.y1 - box.y0 == height


def test_a_subject_that_fits_is_centred():
    assert window(drawn(900, 300, (500, 50, 600, 250))) == (400, 0, 700, 300)
    assert window(drawn(300, 900, (50, 500, 250, 600))) == (0, 400, 300, 700)


def test_one_figure_is_kept_whole_and_with_room_before_two_in_halves():
    box = window(drawn(900, 300, (230, 20, 370, 280), (470, 20, 600, 280)))
    assert box.x0 <= 215
    assert 385 <= box.x1 <= 470


def test_a_subject_that_does_not_fit_keeps_its_top():
    assert 85 <= window(drawn(300, 900, (130, 100, 170, 200), (60, 200, 240, 800))).y0 <= 100


def test_a_head_that_is_taller_than_the_window_gives_up_some_hair():
    mask = cv2.ellipse(
        drawn(400, 600, (0, 380, 400, 600)), (200, 220), (120, 170), 0, 0, 360, 255, -1
    )
    assert 80 <= window(mask, Fraction(16, 9)).y0 <= 120


def test_a_small_thing_above_does_not_pull_the_crop_off_the_subject():
    box = window(drawn(300, 900, (10, 10, 60, 60), (60, 600, 240, 850)))
    assert box.y0 <= 600
    assert box.y1 >= 850


@given(st.integers(0, 10**6), st.fractions(Fraction(1, 4), 4))
def test_a_main_face_that_fits_is_whole_wherever_the_subject_is(seed, aspect):
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, (330, 230), (4, 2))
    body, *faces = (Box(*it) for it in np.hstack([corners, corners + rng.integers(9, 70, (4, 2))]))
    box, main = window(drawn(400, 300, body), aspect, faces), faces[0]
    assert box.x0 <= main.x0 < main.x1 <= box.x1
    assert box.y0 <= main.y0 < main.y1 <= box.y1


def test_the_eyes_of_a_head_shot_are_in_the_upper_half():
    box = window(drawn(400, 600, (60, 10, 340, 600)), Fraction(16, 9), [(130, 160, 270, 330)])
    assert box.y0 <= 160
    assert box.y1 >= 330
    assert 0.25 < (160 + 0.4 * 170 - box.y0) / 225 < 0.5


def test_a_crop_says_whether_it_cuts_a_face():
    def cuts(*faces):
        layout = Layout(drawn(900, 300, (0, 0, 900, 250)))
        return find_crop(layout, [Box(*face) for face in faces], Fraction(1, 2)).cuts_face

    assert not cuts()
    assert not cuts((100, 20, 160, 90), (700, 20, 750, 80))
    assert cuts((100, 20, 300, 250))
    assert cuts((100, 20, 230, 200), (220, 20, 330, 150))


def test_the_main_face_is_the_subjects_unless_another_is_far_larger():
    face_map = drawn(32, 32, (2, 2, 8, 8), (20, 4, 24, 8))
    faces = find_faces(face_map, drawn(640, 320, (380, 20, 500, 320)))
    assert faces == [(400, 40, 480, 80), (40, 20, 160, 80)]
    assert find_faces(face_map // 3, drawn(640, 320)) == []
