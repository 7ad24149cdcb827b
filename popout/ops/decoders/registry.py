"""Choosing a file's decoder by its first bytes."""

import pkgutil
import re
from collections.abc import Callable
from typing import Any

from PIL import Image

from popout.errors import UnreadableImageError
from popout.ops import formats
from popout.ops.decoders.base import (
    DAMAGED_HEADER,
    Decoder,
    format_refusal,
    named_failures,
    raw_refusal,
)
from popout.ops.decoders.pillow import Pillow

_OTHER_FILES = re.compile(
    rb"(?P<SVG>\s*(<\?xml[^>]*>\s*|<!--.*?-->\s*|<!doctype svg[^>]*>\s*)*+<svg)"
    rb"|(?P<HTML>\s*<(!doctype html|html|head))|(?P<PDF>%PDF)|(?P<DICOM>.{128}DICM)",
    re.DOTALL | re.IGNORECASE,
)


def open_image(source: bytes | Image.Image, name: str = "") -> Decoder:
    """Read an image's header, and refuse what is not decoded."""
    kind: Callable[[Any], Decoder]
    kind = Pillow if isinstance(source, Image.Image) else _decoder_type(source, name)
    with named_failures():
        decoder = kind(source)
        width, height = map(int, decoder.size)
    if min(width, height) < 1:
        raise UnreadableImageError(DAMAGED_HEADER)
    if isinstance(source, bytes):
        if width * height > formats.MAX_PIXELS:
            raise UnreadableImageError(formats.TOO_MANY_PIXELS)
        decoder.file_size = len(source)
    return decoder


def _decoder_type(data: bytes, name: str) -> Callable[[Any], Decoder]:
    if not data:
        raise UnreadableImageError("empty file")
    if raw := formats.raw_kind(data, name):
        raise raw_refusal(raw)
    if found := formats.by_signature(data):
        if not found.decoder:
            raise format_refusal(found.name)
        # Each library is imported when its format first comes.
        return pkgutil.resolve_name(f"{__package__}.{found.decoder}")  # type: ignore[no-any-return]
    other = match.lastgroup if (match := _OTHER_FILES.match(data, 0, 1024)) else None
    if other == "HTML":
        raise UnreadableImageError("not a readable image: it is a web page")
    if other:
        raise format_refusal(other)
    if (claimed := formats.by_suffix(name)) and not claimed.decoder:
        raise format_refusal(claimed.name)
    raise UnreadableImageError(DAMAGED_HEADER)
