import cv2
import numpy as np
import pytest
import skimage.data
from scipy import ndimage

from popout.ops.rst import filters
from popout.ops.rst.describer import Describer, Scene
from popout.ops.rst.features import PLANES, measure_cells, paper_features
from popout.ops.rst.settings import Features
from popout.ops.rst.trunk_features import as_maps, principal_components, trunk_features

IMAGE = cv2.resize(skimage.data.astronaut(), (131, 107), interpolation=cv2.INTER_AREA)
GREY = cv2.cvtColor(IMAGE, cv2.COLOR_RGB2GRAY)[:106, :130]


def chi_squared(a, b):
    return sum((p - q) ** 2 / (p + q) for p, q in zip(a, b, strict=True) if p + q) / 2


def literal_features(image, y, x):
    """Section 3.1.2, one region at a time."""
    planes, joint, single = measure_cells(image, rectified=True)
    family = dict(
        zip(PLANES, np.split(planes, np.cumsum(list(PLANES.values()))[:-1], 2), strict=True)
    )
    rows, columns = np.indices(planes.shape[:2]) - 8
    reach = np.maximum(abs(rows - y // 2), abs(columns - x // 2))
    height, width = ((side + 1) // 2 for side in image.shape[:2])
    from_edge = np.minimum.reduce([rows, columns, height - 1 - rows, width - 1 - columns])
    inner, surround = reach <= 4, (reach > 4) & (reach <= 8)
    border = (from_edge >= 0) & (from_edge < 15 * max(image.shape) // 400 // 2)

    def means(region, *names):
        return np.concatenate([family[name][region].astype(float).mean(0) for name in names])

    def shared(region):
        spread = np.hstack([family[name][region] for name in ("colour", "edge and focus")]).astype(
            float
        )
        return np.r_[spread.mean(0), spread.std(0), means(region, "gradient", "DoG", "Gabor")]

    def directions(region):
        return means(region, "orientation") / means(region, "orientation").sum()

    def histogram(bins, region, length):
        return np.bincount(bins[region], minlength=length) / region.sum()

    found = [
        shared(inner),
        directions(inner),
        *(histogram(single[..., n], inner, 25) for n in range(5)),
    ]
    found.append([y / image.shape[0], x / image.shape[1]])
    for other in (surround, border):
        found += [abs(shared(inner) - shared(other)), abs(means(inner, "LM") - means(other, "LM"))]
        found.append([chi_squared(directions(inner), directions(other))])
        found.append(
            [
                chi_squared(*(histogram(joint[..., n], region, 559) for region in (inner, other)))
                for n in range(5)
            ]
        )
    return np.concatenate(found)


@pytest.mark.parametrize("centre", [(0, 0), (50, 61), (106, 130), (33, 128)])
def test_every_feature_is_its_definition(centre):
    (found,) = paper_features(IMAGE, np.array([centre]))
    assert len(found) == 511
    np.testing.assert_allclose(found, literal_features(IMAGE, *centre), rtol=2e-3, atol=0.01)


def test_a_cell_holds_the_colours_of_its_own_pixels():
    planes, joint, single = measure_cells(IMAGE, rectified=True)
    red, green, blue = planes[8 + 20, 8 + 31, :3]
    np.testing.assert_allclose([red, green, blue], IMAGE[40:42, 62:64].mean((0, 1)), atol=0.5)
    assert joint[28, 39, 0] == 25 * (red * 5 // 256) + 5 * (green * 5 // 256) + blue * 5 // 256
    assert single[28, 39, 2] == blue * 25 // 256


def test_a_bank_responds_as_each_of_its_kernels_does():
    banks = filters.gabor_bank(3, 6), filters.leung_malik_bank()
    for bank, responses in zip(banks, filters.respond(GREY, 2, *banks), strict=True):
        for kernel, response in zip(bank.T, responses.transpose(2, 0, 1), strict=True):
            expected = ndimage.correlate(GREY.astype(float), kernel.reshape(11, 11), mode="mirror")
            np.testing.assert_allclose(response, expected[::2, ::2], atol=1e-3)


@pytest.mark.parametrize("step", range(8))
def test_stripes_excite_the_gabor_filter_of_their_direction_and_wavelength(step):
    y, x = np.mgrid[:40, :40]
    stripes = 128 + 100 * np.sin(
        (x * np.cos(step * np.pi / 8) + y * np.sin(step * np.pi / 8)) * 2 * np.pi / 6
    )
    (responses,) = filters.respond(stripes, 1, filters.gabor_bank(3, 6))
    assert np.abs(responses.view(np.complex64))[10:30, 10:30].mean((0, 1)).argmax() == 8 + step


def test_the_orientation_of_a_ramp_is_its_slopes():
    y, x = np.mgrid[:20, :20].astype(np.uint8)
    for ramp, direction in ((4 * x, 0), (4 * y, 3), (7 * x + 4 * y, 1), (200 - 4 * x, 0)):
        assert np.flatnonzero(filters.oriented_gradients(ramp)[5, 5]).tolist() == [direction]


def test_focusness_falls_as_an_edge_blurs():
    step = np.repeat([[20.0, 240.0]], 30, 1).repeat(40, 0)
    blurred = [ndimage.gaussian_filter(step, sigma).astype(np.uint8) for sigma in (0.3, 1.5, 3)]
    sharp, soft, softest = (filters.edges_and_focus(image)[10, 15, 1] for image in blurred)
    assert sharp > 1.2 * soft > 1.5 * softest > 0
    assert not filters.edges_and_focus(blurred[0])[:, :5].any()


def test_a_uniform_pattern_changes_at_most_twice():
    noise = np.random.default_rng(0).integers(0, 256, (40, 40), np.uint8)
    ours = filters.local_binary_patterns(noise)
    for y, x in np.ndindex(19, 19):
        around = noise[2 * y + 1 : 2 * y + 4, 2 * x + 1 : 2 * x + 4] >= noise[2 * y + 2, 2 * x + 2]
        circle = around.ravel()[[0, 1, 2, 5, 8, 7, 6, 3]]
        assert (ours[y + 1, x + 1] > 0) == ((circle != np.roll(circle, 1)).sum() <= 2)
    assert len(np.unique(filters._uniform_codes())) == filters.LBP_BINS


def test_trunk_features_are_bilinear_samples_of_the_maps():
    rng = np.random.default_rng(0)
    tokens = rng.normal(size=(64, 40)).astype(np.float32)
    cells = rng.normal(size=(3, 32, 32)).astype(np.float32)
    maps = as_maps(tokens, cells, principal_components(tokens))
    variances = maps[0].var((0, 1))
    np.testing.assert_allclose(
        variances, np.linalg.svd(tokens - tokens.mean(0))[1][:24] ** 2 / 64, rtol=1e-3
    )
    centres = np.array([[0, 0], [40, 99], [77, 13]])
    for (y, x), found in zip(centres, trunk_features(maps, (80, 100), centres), strict=True):
        expected = [
            ndimage.map_coordinates(
                plane,
                [
                    [(y + down + 0.5) / 80 * len(plane) - 0.5],
                    [(x + right + 0.5) / 100 * len(plane) - 0.5],
                ],
                order=1,
                mode="nearest",
            )[0]
            for layer in maps
            for down in (-6, 0, 6)
            for right in (-6, 0, 6)
            for plane in layer.transpose(2, 0, 1)
        ]
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_bytes_keep_the_order_of_features_and_span_their_range():
    describer = Describer.fit(Features(), [Scene(IMAGE, [])])
    centres = np.argwhere(np.ones(IMAGE.shape[:2]))[::37]
    levels, values = describer.of(Scene(IMAGE, []))(1.0, centres), paper_features(IMAGE, centres)
    assert (
        np.diff(np.take_along_axis(levels.astype(int), values.argsort(0), 0), axis=0) >= 0
    ).all()
    assert np.median(np.ptp(levels, axis=0)) > 150
