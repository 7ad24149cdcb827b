import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import popout
from popout.backends.base import Backend
from popout.models.net import NetModel
from popout.ops.geometry import Box
from popout.ops.photo import Photo
from popout.ops.windows import blend, windows_round
from popout.training.scoring import iou
from tests.support.photos import encode, photo


class Blurry(Backend):
    """Finds what is bright, as coarsely as a network does, and counts its looks."""

    size, looks = 64, 0

    def run(self, square):
        self.looks += 1
        return [cv2.blur(square[..., 0], (3, 3)), np.float32(0.25), square[::8, ::8, 1]]


def stars(width, height, radius, *centres):
    mask = np.zeros((height, width), np.uint8)
    angles = np.arange(10) * np.pi / 5
    points = radius * np.tile([1, 0.45], 5) * [np.cos(angles), np.sin(angles)]
    return cv2.fillPoly(mask, [(points.T + at).astype(np.int32) for at in centres], 255)


@pytest.mark.parametrize(
    ("truth", "looks"),
    [(stars(640, 480, 50, (60, 300)), 2), (stars(1600, 200, 80, (200, 100), (1400, 100)), 3)],
)
def test_a_small_subject_is_predicted_again(truth, looks):
    once, backend = NetModel(Blurry()).predict(truth), Blurry()
    again = NetModel(backend, ["error", "faces"]).predict(truth)
    assert iou(again.mask, truth) > max(0.93, iou(once.mask, truth) + 0.05)
    again.cutout()
    assert backend.looks == looks, "and no more for the cut-out"


@pytest.mark.parametrize(
    "truth", [stars(640, 480, 220, (320, 240)), stars(100, 80, 12, (50, 40)), stars(640, 480, 0)]
)
def test_a_large_subject_a_small_photo_and_an_empty_one_get_one_look(truth):
    found = NetModel(backend := Blurry(), ["error", "faces"]).predict(truth)
    assert (backend.looks, found.confidence, found.face_map.shape) == (1, 0.75, truth.shape)


def test_a_network_without_heads_keeps_its_mask_and_looks_again_for_a_cutout():
    truth = stars(640, 480, 50, (60, 300))
    found = (model := NetModel(backend := Blurry())).predict(truth)
    mask = found.mask.copy()
    assert (backend.looks, found.face_map) == (1, None)
    without_model = pickle.loads(pickle.dumps(found))
    assert found.cutout_png() != without_model.cutout_png()
    assert backend.looks == 2
    assert np.array_equal(found.mask, mask)
    assert iou(model.for_cutout(Photo(Image.fromarray(truth)), mask), truth) > iou(mask, truth)


def test_a_look_that_loses_the_subject_is_not_used():
    mask = stars(200, 200, 30, (100, 100))
    before = mask.copy()
    assert not blend(mask, Box(50, 50, 150, 150), np.zeros((64, 64), np.uint8))
    assert np.array_equal(mask, before)


@given(
    st.tuples(st.integers(1, 5000), st.integers(1, 5000)),
    st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60)), min_size=1, max_size=6),
)
def test_windows_lie_in_the_photo_and_apart_and_hold_every_object(size, corners):
    saliency, covered = np.zeros((64, 64), np.uint8), np.zeros(size[::-1], np.uint8)
    for x, y in corners:
        saliency[y : y + 4, x : x + 4] = 255
    for window in windows_round(saliency, size):
        assert 0 <= window.x0 < window.x1 <= size[0]
        assert 0 <= window.y0 < window.y1 <= size[1]
        covered[window.slices] += 1
    assert covered.max() == 1
    if min(size) >= 64:
        assert all(covered[(y + 2) * size[1] // 64, (x + 2) * size[0] // 64] for x, y in corners)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_part_of_a_turned_photo_is_what_a_viewer_shows_there(kind):
    upright, window = photo().resize((1280, 960)), (400, 100, 800, 500)
    exif = Image.Exif()
    exif[0x0112] = 6
    image = Photo(encode(upright.transpose(Image.Transpose.ROTATE_90), kind, exif=exif))
    image.preview(64)
    part = image.part(window, 128)
    assert min(part.shape[:2]) >= 128
    assert np.abs(part - np.asarray(upright.crop(window).resize(part.shape[1::-1]), int)).mean() < 3


def test_a_prediction_can_go_to_another_process():
    found = popout.load("fast").predict(encode(photo(), "TIFF"))
    assert pickle.loads(pickle.dumps(found)).cutout().size == (320, 240)
