"""Aspect ratios as people write them."""

import re
from fractions import Fraction

from popout.errors import PopoutError

_RATIO = re.compile(r"\s*(\d*\.?\d+)\s*(?:[:x/]\s*(\d*\.?\d+)\s*)?")


def parse_aspect(text: str) -> tuple[str, Fraction]:
    """Parse `16:9`, `16x9`, `16/9` or `1.91` into the spelling `W:H`, and width over height."""
    if match := _RATIO.fullmatch(text.lower()):
        width, height = match[1], match[2] or "1"
        if Fraction(width) and Fraction(height):
            return f"{width}:{height}", Fraction(width) / Fraction(height)
    raise PopoutError(f'"{text}" is not an aspect ratio. Write it as WIDTH:HEIGHT, such as 16:9.')
