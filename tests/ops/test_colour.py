"""The conversions against the standards' own formulas, one pixel at a time."""

import math

import numpy as np
import pytest

from popout.ops.colour import SRGB, Encoding, is_gamut

# From linear sRGB, as ITU-R BT.2087 and SMPTE EG 432-1 give them.
TO_BT2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
TO_P3 = [[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]


def linear(level):
    value = level / 255
    return value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4


def srgb(light):
    return [12.92 * x if x <= 0.0031308 else 1.055 * x ** (1 / 2.4) - 0.055 for x in light]


def pq(light):
    powers = [(x * 203 / 10_000) ** 0.1593017578125 for x in light]
    return [((0.8359375 + 18.8515625 * y) / (1 + 18.6875 * y)) ** 78.84375 for y in powers]


def hlg(light):
    shown = [x * 203 / 1000 for x in light]
    luminance = 0.2627 * shown[0] + 0.678 * shown[1] + 0.0593 * shown[2]
    scene = [x * luminance ** (-0.2 / 1.2) for x in shown]
    return [
        math.sqrt(3 * x) if x <= 1 / 12 else 0.17883277 * math.log(12 * x - 0.28466892) + 0.55991073
        for x in scene
    ]


def converted(encoding, values, dtype=np.uint16):
    white = 65535 if dtype == np.uint16 else 1
    samples = (np.array([values]) * white).astype(dtype)
    return encoding.converter(samples, white)(samples)[0].astype(int)


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
@pytest.mark.parametrize(
    ("points", "matrix", "curve"),
    [
        ((12, 13), TO_P3, srgb),
        ((9, 16), TO_BT2020, pq),
        ((9, 18), TO_BT2020, hlg),
        ((1, 8), np.eye(3), list),
        ((1, 5), np.eye(3), lambda light: [x ** (1 / 2.8) for x in light]),
    ],
)
def test_srgb_colours_come_back_from_each_encoding(points, matrix, curve, dtype):
    levels = np.random.default_rng(0).integers(8, 256, (200, 3))
    coded = [curve(np.dot(matrix, [linear(level) for level in pixel])) for pixel in levels]
    assert np.abs(converted(Encoding.from_cicp(*points), coded, dtype) - levels).max() <= 1


def test_highlights_are_compressed_and_not_clipped():
    lights = [0.02, 0.18, 0.5, 1, 1.5, 2.5, 4]
    ramp = converted(Encoding.from_cicp(1, 16), [pq([x] * 3) for x in lights])[:, 0]
    assert list(ramp[:3]) == [round(255 * x) for x in srgb(lights[:3])]
    assert (np.diff(ramp) > 3).all()
    assert ramp[-1] == 255
    orange = converted(Encoding.from_cicp(1, 16), [pq([4, 2, 0.4])])[0]
    np.testing.assert_allclose([linear(level) for level in orange], [1, 0.5, 0.1], atol=0.01)


@pytest.mark.parametrize("primaries", [4, 5, 6, 8, 9, 11, 12, 22])
def test_grey_stays_grey_under_any_white(primaries):
    assert (converted(Encoding.from_cicp(primaries, 13), [[0.4] * 3]) == 102).all()


def test_what_is_nearly_srgb_or_unspecified_is_left_alone():
    assert all(Encoding.from_cicp(*points).is_srgb for points in [(1, 13), (2, 2), (1, 1), (0, 99)])
    assert Encoding(transfer=1 / 0.45455).is_srgb
    assert not Encoding(transfer=1.8).is_srgb
    assert is_gamut(SRGB)
    assert not any(map(is_gamut, [(0,) * 8, (0.9, 0.05, *SRGB[2:])]))
