"""What section 3.1.2 measures at each place of an image, on a grid of 2 x 2 pixel cells."""

import itertools
from functools import cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from popout.ops.arrays import Array, Pixels

_TAPS = 11
_OPPONENT = np.array(
    [[1 / 2, -1 / 2, 0, 127.5], [1 / 4, 1 / 4, -1 / 2, 127.5], [1 / 3, 1 / 3, 1 / 3, 0]]
)
ORIENTATIONS = 6
LBP_BINS = 59


def halve(pixels: Array) -> Array:
    return cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def colours(pixels: Pixels) -> Array:
    """Compute RGB, HSV, Lab and opponent colours: 12 channels of bytes."""
    hsv, lab = (cv2.cvtColor(pixels, code) for code in (cv2.COLOR_RGB2HSV_FULL, cv2.COLOR_RGB2Lab))
    return cv2.merge([pixels, hsv, lab, cv2.transform(pixels, _OPPONENT)])


def gradients(pixels: Pixels, grey: Array) -> Array:
    """Compute the size of the slope along x and along y, in red, green, blue and grey."""
    layers = cv2.merge([pixels, grey])
    slopes = (cv2.Sobel(layers, cv2.CV_16S, dx, 1 - dx, ksize=1) for dx in (1, 0))
    return cv2.merge([halve(cv2.convertScaleAbs(slope)) for slope in slopes])


def _slopes(grey: Array) -> tuple[Array, Array]:
    return cv2.Sobel(grey, cv2.CV_32F, 1, 0, scale=1 / 8), cv2.Sobel(
        grey, cv2.CV_32F, 0, 1, scale=1 / 8
    )


def oriented_gradients(grey: Array) -> Array:
    """Put the slope's size in the channel of its unsigned direction."""
    right, down = _slopes(grey)
    size, angle = cv2.cartToPolar(right[::2, ::2], down[::2, ::2])
    direction = (angle * (ORIENTATIONS / np.pi) + 0.5).astype(np.uint8) % ORIENTATIONS
    return np.stack([size * (direction == number) for number in range(ORIENTATIONS)], axis=2)


def edges_and_focus(grey: Array) -> Array:
    """Compute edge intensity, and how sharp nearby edges are (focusness; Jiang et al., ICCV 2013).

    A step of blur s, smoothed by sigma, has a slope in proportion to 1 / sqrt(s^2 + sigma^2), so
    the slopes at two sigmas give s. Focusness is 1 / sqrt(s^2 + 1), spread round the edges.
    """
    smooth = [cv2.GaussianBlur(grey.astype(np.float32), (0, 0), sigma) for sigma in (1, 2)]
    fine, coarse = (cv2.magnitude(*_slopes(layer)) for layer in smooth)
    edges = cv2.Canny(cv2.convertScaleAbs(smooth[0]), 20, 50, L2gradient=True) > 0
    ratio = np.square(fine[edges] / np.maximum(coarse[edges], 1e-3)).clip(1.01, 4)
    sharpness = np.zeros_like(fine)
    sharpness[edges] = 1 / np.sqrt((4 - ratio) / (ratio - 1) + 1)
    total, count = (
        cv2.blur(halve(layer), (5, 5)) for layer in (sharpness, edges.astype(np.float32))
    )
    return cv2.merge([halve(fine * edges), 64 * total / (count + 0.01)])


def differences_of_gaussians(channels: Array) -> Array:
    """Filter three octaves of each channel."""
    blurred = [channels, *(cv2.GaussianBlur(channels, (0, 0), sigma) for sigma in (1, 2, 4))]
    return np.concatenate([fine - coarse for fine, coarse in itertools.pairwise(blurred)], axis=2)


def _rotated(angle: float) -> tuple[Array, Array]:
    y, x = np.mgrid[:_TAPS, :_TAPS] - _TAPS // 2
    return x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)


def _bank(kernels: list[Array]) -> Array:
    columns = np.array(kernels).reshape(len(kernels), -1).T
    return np.ascontiguousarray(columns / np.abs(columns).sum(axis=0), np.float32)


@cache
def gabor_bank(*wavelengths: float) -> Array:
    """Build an even and an odd kernel for each wavelength and each of 8 directions, as columns."""
    kernels = []
    for wavelength, step in itertools.product(wavelengths, range(8)):
        across, along = _rotated(step * np.pi / 8)
        envelope = np.exp(-(across**2 + along**2) / (2 * (0.4 * wavelength) ** 2))
        wave = np.exp(2j * np.pi * across / wavelength)
        kernel = envelope * (wave - np.average(wave, weights=envelope))
        kernels += [kernel.real, kernel.imag]
    return _bank(kernels)


@cache
def leung_malik_bank() -> Array:
    """Build edges and bars in 6 directions, two Laplacians and a Gaussian (Leung & Malik 2001)."""
    kernels = []
    for step in range(6):
        across, along = _rotated(step * np.pi / 6)
        envelope = np.exp(-(across**2 + (along / 3) ** 2) / 2)
        kernels += [across * envelope, (across**2 - 1) * envelope]
    radius = np.hypot(*_rotated(0))
    for sigma in (1, 2):
        kernels.append(((radius / sigma) ** 2 - 2) * np.exp(-((radius / sigma) ** 2) / 2))
    return _bank([*(kernel - kernel.mean() for kernel in kernels), np.exp(-(radius**2) / 4)])


def respond(grey: Array, step: int, *banks: Array) -> list[Array]:
    """Compute each bank's responses at every `step`-th pixel, by one matrix product a bank."""
    padded = np.pad(grey, _TAPS // 2, "reflect").astype(np.float32)
    patches = sliding_window_view(padded, (_TAPS, _TAPS))[::step, ::step]
    responses = [np.empty((*patches.shape[:2], bank.shape[1]), np.float32) for bank in banks]
    for top in range(0, len(patches), 4):  # A few rows at a time stay in the cache.
        rows = patches[top : top + 4].reshape(-1, _TAPS * _TAPS)
        for bank, response in zip(banks, responses, strict=True):
            np.matmul(rows, bank, out=response[top : top + 4].reshape(len(rows), -1))
    return responses


@cache
def _uniform_codes() -> Array:
    """Number each code with at most two changes round its circle. The rest share one number."""
    codes = np.arange(256, dtype=np.uint8)
    uniform = np.bitwise_count(codes ^ (codes << 1 | codes >> 7)) <= 2
    return np.asarray(uniform * uniform.cumsum(), np.uint8)


def local_binary_patterns(grey: Array) -> Array:
    """Compute the uniform LBP of the first pixel of each cell."""
    around = sliding_window_view(np.pad(grey, 1, "reflect"), (3, 3))[::2, ::2]
    circle = (0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0)
    codes = np.zeros(around.shape[:2], np.uint8)
    for bit, (y, x) in enumerate(circle):
        codes |= (around[..., y, x] >= around[..., 1, 1]).view(np.uint8) << bit
    return cv2.LUT(codes, _uniform_codes())
