"""Drawn objects, as RGBA layers: text, logos, line art, plants and packaging.

They are drawn large, and get their soft edges when they are scaled into a scene.
"""

import functools
import string
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from popout.ops.arrays import Array, Pixels
from popout.ops.scenes.canvas import fitted, log_uniform, trimmed

Colour = tuple[int, ...]

_SIDE = 640
_FONTS = (
    *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-BoldOblique", "DejaVuSansMono-Bold"),
    *("DejaVuSerif", "DejaVuSerif-Bold", "STIXGeneralBol", "STIXGeneralBolIta", "cmss10", "cmb10"),
)
"""They come with matplotlib, so every machine draws the same."""
_CONTRAST = 60
"""The least difference of brightness between ink and paper, in levels."""


def ink(paper: Array, rng: Generator) -> Colour:
    """Choose a colour that shows on this one. Black and white are frequent, as in print."""
    while True:
        colour = (
            rng.integers(0, 256, 3) if rng.random() < 0.65 else np.full(3, rng.choice([9, 250]))
        )
        if abs(colour.mean() - np.mean(paper)) >= _CONTRAST:
            return tuple(colour.tolist())


def _blank(width: int = _SIDE, height: int = _SIDE) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    layer = Image.new("RGBA", (width, height))
    return layer, ImageDraw.Draw(layer)


@functools.cache
def _font(name: str) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), f"fonts/ttf/{name}.ttf"), 72)


def text(paper: Array, rng: Generator, words: int = 1) -> Image.Image:
    """Set a line of random words."""
    letters = list(string.ascii_lowercase + "aeiou" * 3)
    line = " ".join("".join(rng.choice(letters, rng.integers(2, 9))) for _ in range(words))
    line = (line, line.upper(), line.title())[rng.integers(3)]
    layer, pen = _blank(80 * (len(line) + 1), 120)
    pen.text((20, 10), line, ink(paper, rng), _font(str(rng.choice(_FONTS))))
    return trimmed(layer)


def _outline(rng: Generator) -> Array:
    """Make the points of a closed figure inside the unit circle: a polygon, a star or a blob."""
    corners, form = rng.integers(3, 9), rng.integers(3)
    angles = np.linspace(0, 2 * np.pi, (corners, 2 * corners, 200)[form] + 1)
    radii = 1 + (form > 0) * rng.uniform(0, 0.5) * np.cos(corners * angles)
    if form == 2:
        radii += rng.uniform(0, 0.2) * np.sin(rng.integers(1, 4) * angles)
    angles = angles + rng.uniform(0, 2 * np.pi)
    return np.asarray((radii / radii.max() * [np.cos(angles), np.sin(angles)]).T)


def _stroke(rng: Generator) -> Array:
    """Make the points of a pen's open stroke inside the unit square: waves on a drift."""
    time = np.linspace(0, 1, 400)[:, None]
    points = time * rng.normal(0, 4, 2)
    for turns in rng.uniform(0.3, (2, 5, 12)):
        points = points + rng.random() * np.sin(2 * np.pi * (turns * time + rng.random(2)))
    points = points - (points.max(0) + points.min(0)) / 2
    return np.asarray(points / np.abs(points).max())


def _placed(points: Array, radius: float, rng: Generator) -> list[float]:
    """Scale a figure to this share of the layer, and move it anywhere that keeps it whole."""
    moved = radius * points + rng.uniform(-1, 1, 2) * (1 - radius)
    return list(((0.5 + 0.47 * moved) * _SIDE).ravel().tolist())


def emblem(paper: Array, rng: Generator) -> Image.Image:
    """Draw a few flat shapes and bars, each in its own colour."""
    layer, pen = _blank()
    for number in range(rng.integers(1, 6)):
        if number and rng.random() < 0.5:
            ends = (_SIDE * rng.uniform([[0.4], [0.05]], [[0.6], [0.95]], (2, 2))).ravel().tolist()
            pen.line(ends, ink(paper, rng), int(rng.integers(20, 110)))
        else:
            pen.polygon(_placed(_outline(rng), rng.uniform(0.3, 0.8), rng), ink(paper, rng))
    return trimmed(layer)


def line_art(paper: Array, rng: Generator) -> Image.Image:
    """Draw outlines and strokes. Only the ink is opaque."""
    layer, pen = _blank()
    colour, width = ink(paper, rng), round(log_uniform(rng, 2.5, 14))
    for number in range(rng.integers(1, 5)):
        points = _outline(rng) if rng.random() < 0.5 else _stroke(rng)
        radius = rng.uniform(0.15, 0.7) if number else 1
        pen.line(_placed(points, radius, rng), colour, width, "curve")
    return trimmed(layer)


def logo(paper: Array, rng: Generator) -> Image.Image:
    """Draw lines of text, mostly with an emblem beside or above them."""
    lines = [text(paper, rng, int(rng.integers(1, 3)))]
    for _ in range(rng.integers(3)):
        line = text(paper, rng, int(rng.integers(1, 5)))
        lines.append(fitted(line, 1.2 * lines[0].width, lines[0].height))
    words = _joined(lines, 1, rng)
    if rng.random() < 0.3:
        return words
    axis = int(rng.integers(2))
    side = words.size[1 - axis] * rng.uniform(*((0.9, 2), (0.3, 0.9))[axis])
    return _joined([fitted(emblem(paper, rng), side, side), words], axis, rng)


def _joined(layers: list[Image.Image], axis: int, rng: Generator) -> Image.Image:
    """Centre layers in a row, for axis 0, or in a column."""
    sizes = np.array([layer.size for layer in layers])
    steps = sizes[:, axis] + rng.integers(8, 40)
    corners, size = (sizes.max(0) - sizes) // 2, sizes.max(0)
    corners[:, axis], size[axis] = steps.cumsum() - steps, steps.sum()
    joined, _ = _blank(*size.tolist())
    for layer, corner in zip(layers, corners.tolist(), strict=True):
        joined.paste(layer, tuple(corner))
    return trimmed(joined)


def plant(rng: Generator) -> Image.Image:
    """Grow branching stems with leaves of varied shades, mostly in a pot."""
    pixels = np.zeros((2 * _SIDE, 2 * _SIDE, 4), np.uint8)
    green = rng.uniform((20, 70, 10), (130, 170, 90)) if rng.random() < 0.8 else rng.random(3) * 255
    bark = green * 0.7 if rng.random() < 0.5 else rng.uniform(0.5, 1.5) * np.array([90, 65, 40])
    leaf, slimness = log_uniform(rng, 12, 70), log_uniform(rng, 0.12, 0.7)
    spread, thickness = rng.uniform(0.3, 0.7), log_uniform(rng, 3, 16)
    root = np.array([1.0, 1.5]) * _SIDE
    tips = [(root, rng.normal(-np.pi / 2, spread)) for _ in range(rng.integers(1, 5))]
    for level in range(4 if leaf < 35 else 3):
        stems, tips = tips, []
        for start, angle in stems:
            end = start + rng.uniform(90, 200) * 0.8**level * _direction(angle)
            width = max(2, round(thickness * 0.7**level))
            cv2.line(pixels, _pixel(start), _pixel(end), (*bark.tolist(), 255), width)
            tips += [(end, rng.normal(angle, spread)) for _ in range(rng.integers(2, 4))]
            for along in rng.uniform(0.3, 1, rng.integers(2, 6) * bool(level)):
                turn, length = rng.normal(angle, 1), leaf * rng.uniform(0.6, 1.2)
                centre = _pixel(start + along * (end - start) + length * _direction(turn))
                axes, shade = (
                    _pixel(length * np.array([1, slimness])),
                    green * rng.uniform(0.5, 1.4),
                )
                for half, light in ((0, 1), (180, 0.85)):
                    colour = (*(light * shade).tolist(), 255)
                    cv2.ellipse(
                        pixels, centre, axes, np.degrees(turn), half, half + 180, colour, -1
                    )
    if rng.random() < 0.7:
        rim, depth = rng.uniform(50, 150, 2)
        pot = root + np.array([[-rim, 0], [rim, 0], [0.75 * rim, depth], [-0.75 * rim, depth]])
        cv2.fillPoly(pixels, [pot.astype(np.int32)], (*rng.uniform(20, 240, 3).tolist(), 255))
    return trimmed(Image.fromarray(pixels))


def _direction(angle: float) -> Array:
    return np.array([np.cos(angle), np.sin(angle)])


def _pixel(point: Array) -> list[int]:
    return list(point.round().astype(int).tolist())


def package(picture: Pixels, paper: Array, rng: Generator) -> Image.Image:
    """Print a picture and titles on a cover, which may be the front of a box seen at an angle."""
    width, height = round(420 * log_uniform(rng, 0.6, 1.5)), 420
    card = np.array(ink(paper, rng))
    front = Image.new("RGBA", (width, height), (*card.tolist(), 255))
    margins = rng.uniform(0.02, (0.12, 0.3, 0.2)) * (rng.random() < 0.75)
    side, top, bottom = (margins * (width, height, height)).astype(int).tolist()
    shown = Image.fromarray(picture).resize((width - 2 * side, height - top - bottom))
    front.paste(shown, (side, top))
    for row in (0.03, 0.86)[: rng.integers(3)]:
        title = fitted(text(card, rng, int(rng.integers(1, 3))), 0.85 * width, 0.11 * height)
        front.alpha_composite(title, ((width - title.width) // 2, round(row * height)))

    layer, pen = _blank(width + 160, height + 160)
    if rng.random() < 0.5:
        x, y = rng.uniform(10, 80, 2).tolist()
        left, right, high, low = 40, 39 + width, 120, 119 + height
        lid = [left, high, left + x, high - y, right + x, high - y, right, high]
        flank = [right, high, right + x, high - y, right + x, low - y, right, low]
        for face in (lid, flank):
            pen.polygon(face, tuple(_pixel(card * rng.uniform(0.55, 1))))
    layer.paste(front, (40, 120))
    angle = rng.normal(0, 10) * (rng.random() < 0.4)
    return trimmed(layer.rotate(angle, Image.Resampling.BILINEAR, expand=True))
