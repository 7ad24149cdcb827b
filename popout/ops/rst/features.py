"""The features of section 3.1.2: of a window, against its surround, and against the border.

A window is the 9 x 9 cells that cover its pattern. Its surround is the rest of 17 x 17 cells.
"""

import cv2
import numpy as np

from popout.ops.arrays import Array, Pixels
from popout.ops.jit import compiled
from popout.ops.rst import filters

_MARGIN = 8
"""Cells of mirror padding: the reach of a surround."""
_INNER_REACH = 4
_JOINT_BINS = 5**3
_LEVELS = 25

PLANES = {
    "colour": 12,
    "edge and focus": 2,
    "colour squared": 12,
    "edge and focus squared": 2,
    "gradient": 8,
    "DoG": 36,
    "Gabor": 40,
    "LM": 15,
    "orientation": filters.ORIENTATIONS,
}
"""The channels that are averaged over a region, in order."""
_SPREAD = 14
"""The first channels, whose deviation is wanted too."""
_COMPARED = sum(PLANES.values()) - filters.ORIENTATIONS
_LM = np.s_[_COMPARED - PLANES["LM"] : _COMPARED]
_ENDS = np.cumsum([0, *[_JOINT_BINS] * 4, filters.LBP_BINS])
"""Where each compared histogram lies: one for each colour space, and LBP."""


def paper_features(pixels: Pixels, centres: Array, rectified: bool = True) -> Array:
    """Compute a row of floats for the window round each (y, x) pixel."""
    planes, joint, single = measure_cells(pixels, rectified)
    band, cells = border_band(pixels.shape[:2]), centres // 2 + _MARGIN
    inner, surround = map(_summarise, _window_means(planes, cells))
    border = _summarise(planes[band].mean(axis=0, keepdims=True))
    border_histograms = np.bincount(joint[band].ravel(), minlength=_ENDS[-1]) / band.sum()
    distances = _histogram_distances(joint, cells, border_histograms.astype(np.float32))
    columns = [
        inner[:, : _LM.start],
        inner[:, _LM.stop :],
        _inner_histograms(single, cells),
        (centres / pixels.shape[:2]).astype(np.float32),
    ]
    for other, distance in zip((surround, border), distances, strict=True):
        directions = inner[:, _COMPARED:], other[:, _COMPARED:]
        columns += [np.abs(inner - other)[:, :_COMPARED], chi_squared(*directions), distance]
    return np.concatenate(columns, axis=1)


def measure_cells(pixels: Pixels, rectified: bool) -> tuple[Array, Array, Array]:
    """Measure each cell of the padded image: PLANES, its compared bins, its H, S, R, G, B bins."""
    sides = [(2 * _MARGIN, 2 * _MARGIN + length % 2) for length in pixels.shape[:2]]
    pixels = cv2.copyMakeBorder(pixels, *sides[0], *sides[1], cv2.BORDER_REFLECT_101)
    grey, colours = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), filters.colours(filters.halve(pixels))
    fine, textons = filters.respond(
        grey, 2, filters.gabor_bank(3, 4.2, 6), filters.leung_malik_bank()
    )
    (coarse,) = filters.respond(filters.halve(grey), 1, filters.gabor_bank(4.2, 6))
    shades, outlines = colours.astype(np.float32), filters.edges_and_focus(grey)
    bands = filters.differences_of_gaussians(shades)
    waves = [responses.view(np.complex64) for responses in (fine, coarse)]
    layers = [
        *(shades, outlines, shades**2, outlines**2, filters.gradients(pixels, grey)),
        *(map(np.abs, (bands, *waves)) if rectified else map(np.real, (bands, *waves))),
        np.abs(textons),
        filters.oriented_gradients(grey),
    ]
    fifths = cv2.LUT(colours, (np.arange(256) * 5 // 256).astype(np.uint8))
    spaces = 25 * fifths[..., 0::3] + 5 * fifths[..., 1::3] + fifths[..., 2::3]
    joint = np.dstack([spaces, filters.local_binary_patterns(grey)]) + _ENDS[:-1].astype(np.uint16)
    single = cv2.LUT(
        np.ascontiguousarray(colours[..., :5]), (np.arange(256) * _LEVELS // 256).astype(np.uint8)
    )
    return np.concatenate(layers, axis=2), joint, single


def border_band(shape: tuple[int, ...]) -> Array:
    """Select the cells of the pseudo-background, which is 15 px wide in an image of 400."""
    height, width = ((length + 1) // 2 for length in shape)
    wide = min(max(15 * max(shape) // 400 // 2, 1), min(height, width) // 2)
    band = np.pad(np.zeros((height - 2 * wide, width - 2 * wide), bool), wide, constant_values=True)
    return np.pad(band, _MARGIN)


def _summarise(means: Array) -> Array:
    """Turn mean squares into deviations, and the orientations into a histogram."""
    squares = means[:, _SPREAD : 2 * _SPREAD]
    squares[:] = np.sqrt(np.maximum(squares - means[:, :_SPREAD] ** 2, 0))
    means[:, _COMPARED:] /= means[:, _COMPARED:].sum(axis=1, keepdims=True) + 1e-3
    return means


def chi_squared(first: Array, second: Array) -> Array:
    return np.asarray(
        ((first - second) ** 2 / (first + second + 1e-9)).sum(axis=1, keepdims=True) / 2
    )


@compiled
def _is_inner(down: int, right: int) -> bool:
    return abs(down) <= _INNER_REACH and abs(right) <= _INNER_REACH


_AREAS = ((2 * _INNER_REACH + 1) ** 2, (2 * _MARGIN + 1) ** 2 - (2 * _INNER_REACH + 1) ** 2)


@compiled
def _window_means(planes: Array, cells: Array) -> Array:
    """Average the cells of each window, as (inner or surround, window, channel)."""
    means = np.zeros((2, len(cells), planes.shape[2]), np.float32)
    for window in range(len(cells)):
        for down in range(-_MARGIN, _MARGIN + 1):
            for right in range(-_MARGIN, _MARGIN + 1):
                region = 0 if _is_inner(down, right) else 1
                y, x = np.uint64(cells[window, 0] + down), np.uint64(cells[window, 1] + right)
                for channel in range(planes.shape[2]):
                    means[region, window, channel] += planes[y, x, channel]
    for region in range(2):
        means[region] /= np.float32(_AREAS[region])
    return means


@compiled
def _inner_histograms(bins: Array, cells: Array) -> Array:
    histograms = np.zeros((len(cells), bins.shape[2], _LEVELS), np.float32)
    for window in range(len(cells)):
        for y in range(cells[window, 0] - _INNER_REACH, cells[window, 0] + _INNER_REACH + 1):
            for x in range(cells[window, 1] - _INNER_REACH, cells[window, 1] + _INNER_REACH + 1):
                for channel in range(bins.shape[2]):
                    histograms[window, channel, bins[y, x, channel]] += 1 / _AREAS[0]
    return histograms.reshape(len(cells), bins.shape[2] * _LEVELS)


@compiled
def _histogram_distances(bins: Array, cells: Array, border: Array) -> Array:
    """Compute chi-squared, as (against the surround or the border, window, histogram)."""
    distances = np.empty((2, len(cells), bins.shape[2]), np.float32)
    counts = np.empty((2, len(border)), np.int32)
    for window in range(len(cells)):
        counts[:] = 0
        for down in range(-_MARGIN, _MARGIN + 1):
            for right in range(-_MARGIN, _MARGIN + 1):
                region = 0 if _is_inner(down, right) else 1
                y, x = np.uint64(cells[window, 0] + down), np.uint64(cells[window, 1] + right)
                for histogram in range(bins.shape[2]):
                    counts[region, bins[y, x, histogram]] += 1
        for histogram in range(bins.shape[2]):
            near = far = np.float32(0)
            for place in range(np.uint64(_ENDS[histogram]), np.uint64(_ENDS[histogram + 1])):
                own = np.float32(counts[0, place]) * np.float32(1 / _AREAS[0])
                other = np.float32(counts[1, place]) * np.float32(1 / _AREAS[1])
                near += (own - other) ** 2 / (own + other + np.float32(1e-9))
                far += (own - border[place]) ** 2 / (own + border[place] + np.float32(1e-9))
            distances[0, window, histogram], distances[1, window, histogram] = near / 2, far / 2
    return distances
